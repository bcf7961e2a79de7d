import numpy as np
import triton_python_backend_utils as pb_utils

WEIGHTS = np.array([[0.5], [-1.0], [0.25], [2.0]], dtype=np.float32)


class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        features = pb_utils.get_input_tensor_by_name(request, "features").as_numpy()
        return pb_utils.InferenceResponse([pb_utils.Tensor("score", np.tanh(features @ WEIGHTS))])
