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
        producer = capsules.Producer(orders.storage_of(request), order)
        return [orders.as_output(orders.lent(order["output"], producer, order["way"]), order)]
