import json
import tempfile
import time
from pathlib import Path
from typing import Any

import triton_python_backend_utils as pb_utils

# A check that was interrupted must not block a running server's model for ever.
LONGEST_WAIT_S = 300


def wait_at(number: int) -> None:
    if not number:
        return
    gate = Path(tempfile.gettempdir(), f"servecheck-gate-{number}")
    gate.touch()
    deadline = time.monotonic() + LONGEST_WAIT_S
    while gate.exists():
        if time.monotonic() > deadline:
            gate.unlink()
        time.sleep(0.01)


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        parameters = json.loads(args["model_config"])["parameters"]
        if "gate" in parameters:
            wait_at(int(parameters["gate"]["string_value"]))
        if "failure" in parameters:
            raise ValueError(parameters["failure"]["string_value"])

    def execute(self, requests: Any) -> Any:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        wait_at(int(pb_utils.get_input_tensor_by_name(request, "gate").as_numpy()[0]))
        x = pb_utils.get_input_tensor_by_name(request, "x").as_numpy()
        return pb_utils.InferenceResponse([pb_utils.Tensor("y", x)])
