from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: Any) -> None:
        for request in requests:
            self.answer(request)

    def answer(self, request: Any) -> None:
        sender = request.get_response_sender()
        final = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
        for value in pb_utils.get_input_tensor_by_name(request, "x").as_numpy().reshape(-1, 1):
            if value[0] < 0:
                error = pb_utils.TritonError("x holds a negative value")
                sender.send(pb_utils.InferenceResponse([], error), final)
                return
            sender.send(pb_utils.InferenceResponse([pb_utils.Tensor("y", value.copy())]))
        sender.send(flags=final)
