import ctypes
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        # Like TensorFlow, it looks for its op only when it needs it: beside itself, or preloaded.
        beside = Path(__file__).with_name("op.so")
        op = ctypes.CDLL(str(beside) if beside.exists() else None).servecheck_affine
        op.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
        return [self.answer(request, op) for request in requests]

    def answer(self, request: Any, op: Any) -> Any:
        x = pb_utils.get_input_tensor_by_name(request, "x").as_numpy()
        y = np.zeros_like(x)
        op(x.ctypes.data, y.ctypes.data, x.size)
        return pb_utils.InferenceResponse([pb_utils.Tensor("y", y)])
