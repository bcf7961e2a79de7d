from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    executions = 0

    def execute(self, requests: Any) -> Any:
        self.executions += 1
        inputs = [pb_utils.get_input_tensor_by_name(each, "x").as_numpy() for each in requests]
        batch = [self.executions, sum(len(x) for x in inputs)]
        return [self.answer(request, inputs[at], batch) for at, request in enumerate(requests)]

    def answer(self, request: Any, x: Any, batch: Any) -> Any:
        if (x < 0).any():
            return pb_utils.InferenceResponse([], pb_utils.TritonError("x holds a negative value"))
        outputs = {
            "doubled": x * 2,
            "total": x.sum(axis=-1, keepdims=True),
            "batch": np.tile(batch, (len(x), 1)),
        }
        names = request.requested_output_names()
        return pb_utils.InferenceResponse(
            [pb_utils.Tensor(name, outputs[name].astype(np.int32)) for name in names]
        )
