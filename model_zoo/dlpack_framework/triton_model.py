import json
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_framework import bridges
    from pytest_servecheck.model_zoo.dlpack_roundtrip import capsules, orders
else:
    import bridges
    import capsules
    import orders


def _log_the_first(unraisable: Any) -> None:
    """A capsule's destructor can fail thousands of times in a row, and take seconds to log it."""
    sys.__unraisablehook__(unraisable)
    sys.unraisablehook = lambda _: None


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        framework = json.loads(args["model_config"])["parameters"]["framework"]["string_value"]
        self.bridge = bridges.BRIDGES[framework]()
        self.on_device = framework in ("torch-cuda", "cupy")
        sys.unraisablehook = _log_the_first

    def execute(self, requests: Any) -> Any:
        return orders.answer_each(requests, self.answer)

    def answer(self, request: Any, order: Any) -> Any:
        self.require_able(order)
        return self.read(request, order) if "input" in order else self.give(request, order)

    def give(self, request: Any, order: Any) -> Any:
        view = self.bridge.view(orders.storage_of(request), order)
        tensor = orders.imported(order["output"], self.offer(view, order))
        return [orders.as_output(tensor, order)]

    def read(self, request: Any, order: Any) -> Any:
        tensor = orders.to_export(request, order)
        if self.on_device:
            tensor = self.moved_to_device(tensor, order)
        offered = orders.refusable(tensor.to_dlpack) if order["way"] == "capsule" else tensor
        taken = orders.refusable(self.bridge.take, offered)
        shape = [int(size) for size in taken.shape]
        return orders.report(
            self.bridge.content(taken), dtype=self.bridge.dtype(taken), shape=shape
        )

    def moved_to_device(self, tensor: Any, order: Any) -> Any:
        """An input arrives in host memory, so the server first gets a copy on the device."""
        taken = capsules.Consumer(orders.refusable(tensor.to_dlpack))
        content = taken.read()
        taken.release()
        view = self.bridge.view(content, {**order, "start": 0})
        return orders.imported("moved", self.bridge.capsule(view))

    def offer(self, view: Any, order: Any) -> Any:
        return self.bridge.capsule(view) if order["way"] == "capsule" else view

    def require_able(self, order: Any) -> None:
        """What the framework cannot do with its own tensor is not the server's fault."""
        try:
            own = self.bridge.view(bytes(8), {**order, "shape": [1], "strides": [1], "start": 0})
            self.bridge.take(self.offer(own, order))
            if order["way"] == "protocol":
                own.__dlpack_device__()
        except Exception as lack:
            raise orders.Declined(f"The framework is unable: {lack!r}") from None
