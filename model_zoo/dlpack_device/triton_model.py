from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_device import cuda_driver
    from pytest_servecheck.model_zoo.dlpack_roundtrip import capsules, orders
else:
    import capsules
    import cuda_driver
    import orders


class DeviceProducer(capsules.Producer):
    def __init__(self, device: cuda_driver.Device, storage: bytes, order: Any) -> None:
        self._device = device
        self._delay_s = order.get("delay_s", 0)
        self._poison = bytes([capsules.POISON]) * len(storage)
        self._source = device.allocate(storage)
        self._address = device.allocate(self._poison if self._delay_s else storage)
        super().__init__(b"", {**order, "device": [capsules.CUDA, device.ordinal]})

    @property
    def address(self) -> int:
        return self._address

    def __dlpack__(self, stream: int | None = None) -> Any:
        if self._delay_s:
            waiter = cuda_driver.LEGACY_STREAM if stream is None else stream
            size = len(self._poison)
            self._device.copy_late(self._address, self._source, size, self._delay_s, waiter)
        return super().__dlpack__()

    def spoil(self) -> None:
        self._device.write(self._address, self._poison)

    def __del__(self) -> None:
        self._device.free(self._source)
        self._device.free(self._address)


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        self.device = cuda_driver.Device(int(args["model_instance_device_id"]))

    def execute(self, requests: Any) -> Any:
        return orders.answer_each(requests, self.answer)

    def answer(self, request: Any, order: Any) -> Any:
        producer = DeviceProducer(self.device, orders.storage_of(request), order)
        tensor = orders.lent(order["output"], producer, order["way"])
        if not order.get("export"):
            return [tensor]
        taken = capsules.Consumer(orders.refusable(tensor.to_dlpack))
        device, copied = taken.header()["device"], taken.address != producer.address
        on_device = device[0] == capsules.CUDA
        content = self.device.read(taken.address, taken.byte_count()) if on_device else taken.read()
        taken.release()
        same_device = device == list(producer.__dlpack_device__()) and not tensor.is_cpu()
        return orders.report(content, device=device, same_device=same_device, copied=copied)
