from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    total: Any = 0

    def execute(self, requests: Any) -> Any:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        x, start = (
            pb_utils.get_input_tensor_by_name(request, name).as_numpy() for name in ("x", "start")
        )
        self.total = x + (0 if start.any() else self.total)
        return pb_utils.InferenceResponse([pb_utils.Tensor("total", self.total)])
