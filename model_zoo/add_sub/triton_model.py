from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        a, b = (pb_utils.get_input_tensor_by_name(request, name).as_numpy() for name in "ab")
        outputs = [pb_utils.Tensor("sum", a + b), pb_utils.Tensor("difference", a - b)]
        return pb_utils.InferenceResponse(outputs)
