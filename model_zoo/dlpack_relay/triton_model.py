from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_roundtrip import orders
else:
    import orders


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return orders.answer_each(requests, self.answer)

    def answer(self, request: Any, order: Any) -> Any:
        (made,) = orders.call("dlpack_roundtrip", request.inputs(), [order["output"]])
        passed_on = orders.imported(order["input"], orders.refusable(made.to_dlpack))
        # From here on, only DLPack keeps the first model's answer alive.
        del made
        inputs = [passed_on, orders.tensor_of(request, "order")]
        return orders.call("dlpack_export", inputs, ["content", "facts"])
