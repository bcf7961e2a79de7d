from __future__ import annotations

import base64
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_servecheck.model_zoo.dlpack_device import cuda_driver
    from pytest_servecheck.model_zoo.dlpack_roundtrip import orders
else:
    import cuda_driver
    import orders

# A running server outlives a killed pytest, so the name is also removed from here.
_NAME_LIFETIME_S = 60


class SystemBlock:
    def __init__(self, key: str, content: bytes) -> None:
        self._path, self._size = Path("/dev/shm", key), len(content)
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        self._expiry = threading.Timer(_NAME_LIFETIME_S, self._path.unlink, [True])
        self._expiry.daemon = True
        self._expiry.start()
        self.write(content)
        self.facts: dict[str, Any] = {"key": f"/{key}"}

    def write(self, content: bytes) -> None:
        os.pwrite(self._file, content, 0)

    def read(self) -> bytes:
        return os.pread(self._file, self._size, 0)

    def remove(self) -> None:
        self._expiry.cancel()
        self._path.unlink(missing_ok=True)
        os.close(self._file)


class CudaBlock:
    def __init__(self, ordinal: int, content: bytes) -> None:
        self._device, self._size = cuda_driver.Device(ordinal), len(content)
        self._address = self._device.allocate(content)
        handle = base64.b64encode(self._device.ipc_handle(self._address)).decode()
        self.facts: dict[str, Any] = {"raw_handle": {"b64": handle}, "device_id": ordinal}

    def write(self, content: bytes) -> None:
        self._device.write(self._address, content)

    def read(self) -> bytes:
        return self._device.read(self._address, self._size)

    def remove(self) -> None:
        self._device.free(self._address)


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        self.ordinal = int(args["model_instance_device_id"])
        self.block: Any = None

    def execute(self, requests: Any) -> Any:
        return orders.answer_each(requests, self.answer)

    def answer(self, request: Any, order: Any) -> Any:
        content, deed = orders.storage_of(request), order["deed"]
        if deed == "read":
            return orders.report(self.block.read())
        if deed == "write":
            self.block.write(content)
            return orders.report(content)
        self.finalize()
        if deed == "remove":
            return orders.report(content)
        if order["kind"] == "cuda":
            self.block = CudaBlock(self.ordinal, content)
        else:
            self.block = SystemBlock(order["key"], content)
        return orders.report(content, **self.block.facts)

    def finalize(self) -> None:
        block, self.block = self.block, None
        if block:
            block.remove()
