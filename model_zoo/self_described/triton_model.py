from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config: Any) -> Any:
        config.add_input({"name": "x", "data_type": "TYPE_INT64", "dims": [-1, 2]})
        config.add_output({"name": "sums", "data_type": "TYPE_INT64", "dims": [-1]})
        config.set_max_batch_size(6)
        return config

    def execute(self, requests: Any) -> Any:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        x = pb_utils.get_input_tensor_by_name(request, "x").as_numpy()
        return pb_utils.InferenceResponse([pb_utils.Tensor("sums", x.sum(axis=2))])
