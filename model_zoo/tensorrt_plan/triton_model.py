import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        self.flags = json.loads(args["model_config"])["parameters"]["flags"]["string_value"].split()

    def execute(self, requests: Any) -> Any:
        plan = np.frombuffer(self.build(), np.uint8)
        return [pb_utils.InferenceResponse([pb_utils.Tensor("plan", plan)]) for _ in requests]

    def build(self) -> bytes:
        program = shutil.which("trtexec") or shutil.which("/usr/src/tensorrt/bin/trtexec")
        if not program:
            return b""
        with tempfile.TemporaryDirectory() as folder:
            source, plan = Path(__file__).with_name("model.onnx"), Path(folder, "model.plan")
            command = [program, f"--onnx={source}", f"--saveEngine={plan}", *self.flags]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if not plan.exists():
                raise RuntimeError(
                    "trtexec failed: " + done.stdout[-1000:].decode(errors="replace")
                )
            return plan.read_bytes()
