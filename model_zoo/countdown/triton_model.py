from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        self.left: Any = {}

    def execute(self, requests: Any) -> None:
        for request in requests:
            self.step(request)

    def step(self, request: Any) -> None:
        first = int(pb_utils.get_input_tensor_by_name(request, "x").as_numpy()[0])
        left = self.left.pop(request.correlation_id(), first)
        response = pb_utils.InferenceResponse([pb_utils.Tensor("y", np.array([left], np.int32))])
        sender = request.get_response_sender()
        if left > 1:
            self.left[request.correlation_id()] = left - 1
            request.set_release_flags(pb_utils.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
            sender.send(response)
        else:
            sender.send(response, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
