from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        self.seen = np.zeros(0, np.int32)

    def execute(self, requests: Any) -> Any:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        x = pb_utils.get_input_tensor_by_name(request, "x").as_numpy()
        earlier, self.seen = self.seen, np.concatenate([self.seen, x])
        return pb_utils.InferenceResponse([pb_utils.Tensor("earlier", earlier)])
