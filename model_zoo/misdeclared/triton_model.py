from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return [pb_utils.InferenceResponse([self.output(request)]) for request in requests]

    def output(self, request: Any) -> Any:
        shape = pb_utils.get_input_tensor_by_name(request, "shape").as_numpy()
        as_integers = pb_utils.get_input_tensor_by_name(request, "as_integers").as_numpy()[0]
        values = np.arange(1, shape.prod() + 1).reshape(shape)
        return pb_utils.Tensor("y", values.astype(np.int64 if as_integers else np.float32))
