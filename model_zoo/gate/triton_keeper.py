import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        number, opens = (
            pb_utils.get_input_tensor_by_name(request, name).as_numpy()[0]
            for name in ("gate", "open")
        )
        gate = Path(tempfile.gettempdir(), f"servecheck-gate-{number}")
        waiting = gate.exists()
        if waiting and opens:
            gate.unlink()
        return pb_utils.InferenceResponse([pb_utils.Tensor("waiting", np.array([waiting]))])
