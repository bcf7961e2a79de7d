from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        crops = (pb_utils.get_input_tensor_by_name(each, "crop").as_numpy() for each in requests)
        return [
            pb_utils.InferenceResponse([pb_utils.Tensor("inverted", 255 - crop)]) for crop in crops
        ]
