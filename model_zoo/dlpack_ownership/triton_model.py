import weakref
from typing import TYPE_CHECKING, Any

import numpy as np
import triton_python_backend_utils as pb_utils

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_roundtrip import capsules, orders
else:
    import capsules
    import orders


class TritonPythonModel:
    def execute(self, requests: Any) -> Any:
        return orders.answer_each(requests, self.answer)

    def answer(self, request: Any, order: Any) -> Any:
        return getattr(self, order["trial"])(request, order)

    def lend(self, request: Any, order: Any) -> Any:
        """Give the server a tensor, drop the capsule, read the tensor, and drop that too."""
        producer = capsules.Producer(orders.storage_of(request), order)
        capsule = producer.__dlpack__()
        tensor = orders.imported("lent", capsule)
        name = capsules.name_of(capsule).decode()
        del capsule
        taken = capsules.Consumer(tensor.to_dlpack())
        content, copied = taken.read(), taken.address != producer.address
        taken.release()
        freed_early = producer.releases > 0
        del tensor
        return orders.report(
            content, name=name, copied=copied, freed_early=freed_early, releases=producer.releases
        )

    def lend_twice(self, request: Any, order: Any) -> Any:
        producer = capsules.Producer(orders.storage_of(request), order)
        capsule = producer.__dlpack__()
        tensors = [orders.imported("first", capsule)]
        content = tensors[0].as_numpy().tobytes()
        try:
            tensors.append(orders.imported("second", capsule))
        except orders.Declined:
            return orders.report(content, accepted=False, releases=producer.releases)
        tensors.clear()
        return orders.report(content, accepted=True, releases=producer.releases)

    def lend_as_output(self, request: Any, order: Any) -> Any:
        self.output_producer = capsules.Producer(orders.storage_of(request), order)
        return [orders.lent("content", self.output_producer), orders.report(b"")[1]]

    def count_output_releases(self, request: Any, order: Any) -> Any:
        return orders.report(orders.storage_of(request), releases=self.output_producer.releases)

    def borrow(self, request: Any, order: Any) -> Any:
        """Take a tensor from the server, drop all but the capsule, read it, and release it."""
        array = np.frombuffer(orders.storage_of(request), np.uint8).copy()
        watched, address = weakref.ref(array), array.ctypes.data
        taken = capsules.Consumer(pb_utils.Tensor("borrowed", array).to_dlpack())
        del array
        copied = taken.address != address
        freed_early = watched() is None and not copied
        content = b"" if freed_early else taken.read()
        taken.release()
        leaked = watched() is not None
        return orders.report(content, copied=copied, freed_early=freed_early, leaked=leaked)

    def borrow_unused(self, request: Any, order: Any) -> Any:
        """Drop a capsule that nobody consumed."""
        array = np.frombuffer(orders.storage_of(request), np.uint8).copy()
        watched = weakref.ref(array)
        pb_utils.Tensor("unused", array).to_dlpack()
        del array
        return orders.report(orders.storage_of(request), leaked=watched() is not None)

    def borrow_input(self, request: Any, order: Any) -> Any:
        """Two exports of one tensor that are not copies have one address."""
        tensor = orders.tensor_of(request, "storage")
        first, second = (capsules.Consumer(tensor.to_dlpack()) for _ in range(2))
        content, copied = second.read(), first.address != second.address
        first.release()
        second.release()
        return orders.report(content, copied=copied)

    def keep_input(self, request: Any, order: Any) -> Any:
        self.kept = capsules.Consumer(orders.tensor_of(request, "storage").to_dlpack())
        return orders.report(self.kept.read())

    def read_kept_input(self, request: Any, order: Any) -> Any:
        content = self.kept.read()
        self.kept.release()
        return orders.report(content)
