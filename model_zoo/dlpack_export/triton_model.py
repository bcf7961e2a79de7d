from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_roundtrip import capsules, orders
else:
    import capsules
    import orders


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return orders.answer_each(requests, self.answer)

    def answer(self, request: Any, order: Any) -> Any:
        tensor = orders.to_export(request, order)
        by_capsule = order["way"] == "capsule"
        export = tensor.to_dlpack if by_capsule else tensor.__dlpack__
        taken = capsules.Consumer(orders.refusable(export))
        content, header = taken.read(), taken.header()
        taken.release()
        announced = header["device"] if by_capsule else tensor.__dlpack_device__()
        return orders.report(content, announced_device=announced, **header)
