from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_roundtrip import capsules, orders
else:
    import capsules
    import orders


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return [orders.respond(self.answer, request) for request in requests]

    def answer(self, request: Any) -> Any:
        image = orders.tensor_of(request, "image").as_numpy()
        top, bottom, left, right = orders.tensor_of(request, "box").as_numpy()
        view = image[:, :, top:bottom, left:right]
        # torch's contiguous() copies nothing for an empty crop, which keeps the image's strides.
        crop = view.copy() if view.size else view
        header = {
            "type": [2, 32, 1],
            "device": [capsules.CPU, 0],
            "shape": crop.shape,
            "strides": [stride // crop.itemsize for stride in crop.strides],
            "start": 0,
            "byte_offset": 0,
        }
        tensor = orders.lent("crop", capsules.Producer(crop.tobytes(), header))
        (inverted,) = orders.call("dlpack_crop_invert", [tensor], ["inverted"])
        return [orders.imported("result", inverted.to_dlpack())]
