import json
from typing import TYPE_CHECKING, Any

import triton_python_backend_utils as pb_utils

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_roundtrip import capsules
else:
    import capsules


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        storage = pb_utils.get_input_tensor_by_name(request, "storage").as_numpy()
        order = json.loads(pb_utils.get_input_tensor_by_name(request, "order").as_numpy()[0])
        producer = capsules.Producer(storage.tobytes(), order)
        offered = producer.__dlpack__() if order["way"] == "capsule" else producer
        try:
            tensor = pb_utils.Tensor.from_dlpack(order["output"], offered)
        except Exception as refusal:
            producer.take_back()
            return pb_utils.InferenceResponse(
                [], pb_utils.TritonError(f"DLPack refused: {refusal}")
            )
        return pb_utils.InferenceResponse([tensor if order["shape"] else with_one_axis(tensor)])


def with_one_axis(scalar: Any) -> Any:
    if len(scalar.shape()):
        raise ValueError(f"A scalar arrived with the shape {scalar.shape()}.")
    taken = capsules.Consumer(scalar.to_dlpack())
    header = {**taken.header(), "shape": [1], "strides": None, "start": 0, "byte_offset": 0}
    producer = capsules.Producer(taken.read(), header)
    taken.release()
    return pb_utils.Tensor.from_dlpack(scalar.name(), producer.__dlpack__())
