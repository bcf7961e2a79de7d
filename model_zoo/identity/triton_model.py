from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        # NumPy has no bfloat16, so such a tensor can only be passed on by DLPack.
        self.by_dlpack = "TYPE_BF16" in args["model_config"]

    def execute(self, requests: Any) -> Any:
        return [pb_utils.InferenceResponse([self.echo(request)]) for request in requests]

    def echo(self, request: Any) -> Any:
        x = pb_utils.get_input_tensor_by_name(request, "x")
        if self.by_dlpack:
            return pb_utils.Tensor.from_dlpack("y", x.to_dlpack())
        return pb_utils.Tensor("y", x.as_numpy())
