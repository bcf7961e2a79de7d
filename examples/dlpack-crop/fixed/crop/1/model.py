import torch
import triton_python_backend_utils as pb_utils
from torch.utils.dlpack import to_dlpack


class TritonPythonModel:
    def execute(self, requests):
        return [pb_utils.InferenceResponse([self.crop(request)]) for request in requests]

    def crop(self, request):
        image = torch.tensor(pb_utils.get_input_tensor_by_name(request, "image").as_numpy())
        box = pb_utils.get_input_tensor_by_name(request, "box").as_numpy().tolist()
        (left, right), (top, bottom) = sorted(box[0::2]), sorted(box[1::2])
        crop = image[:, top:bottom, left:right].contiguous()
        if crop.numel() == 0:
            # An empty tensor keeps the strides of the image, which Triton refuses.
            return pb_utils.Tensor("crop", crop.numpy())
        return pb_utils.Tensor.from_dlpack("crop", to_dlpack(crop))
