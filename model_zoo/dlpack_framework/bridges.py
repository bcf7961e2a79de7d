"""Each framework's way to make a view, to export it, and to read a tensor that it is given.

Runs inside the server. A bridge imports its framework when it is made.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

_NAMES = {"FP": "float", "BF": "bfloat", "INT": "int", "UINT": "uint", "BOOL": "bool"}


def dtype_name(datatype: str) -> str:
    """All of the frameworks use the same names: FP16 is float16."""
    kind = datatype.rstrip("0123456789")
    return _NAMES[kind] + datatype[len(kind) :]


class Bridge(ABC):
    @abstractmethod
    def view(self, storage: bytes, order: Any) -> Any:
        """The framework's tensor for the view that `order` describes."""

    @abstractmethod
    def capsule(self, tensor: Any) -> Any: ...

    @abstractmethod
    def take(self, offered: Any) -> Any:
        """The framework's tensor for a capsule, or for an object with `__dlpack__`."""

    @abstractmethod
    def content(self, tensor: Any) -> bytes: ...

    def dtype(self, tensor: Any) -> str:
        return str(tensor.dtype.name)


class _Holder:
    """Offers a capsule in host memory to a framework that takes only `__dlpack__` objects."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_wishes: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)


def _as_object(offered: Any) -> Any:
    return offered if hasattr(offered, "__dlpack__") else _Holder(offered)


def _host_view(storage: bytes, order: Any, dtype: Any) -> Any:
    strides = [stride * np.dtype(dtype).itemsize for stride in order["strides"]]
    return np.ndarray(order["shape"], dtype, bytearray(storage), order["start"], strides)


class NumPy(Bridge):
    def view(self, storage: bytes, order: Any) -> Any:
        return _host_view(storage, order, dtype_name(order["datatype"]))

    def capsule(self, tensor: Any) -> Any:
        return tensor.__dlpack__()

    def take(self, offered: Any) -> Any:
        return np.from_dlpack(_as_object(offered))

    def content(self, tensor: Any) -> bytes:
        return bytes(tensor.tobytes())


class Torch(Bridge):
    def __init__(self, device: str) -> None:
        self._torch, self._dlpack = import_module("torch"), import_module("torch.utils.dlpack")
        self._device = device

    def view(self, storage: bytes, order: Any) -> Any:
        dtype = getattr(self._torch, dtype_name(order["datatype"]))
        flat = self._torch.tensor(list(storage), dtype=self._torch.uint8).view(dtype)
        flat = flat.to(self._device)
        offset = order["start"] // flat.element_size()
        return flat.as_strided(order["shape"], order["strides"], offset)

    def capsule(self, tensor: Any) -> Any:
        # A capsule names no stream, so its maker has to finish first.
        if tensor.is_cuda:
            self._torch.cuda.synchronize()
        return self._dlpack.to_dlpack(tensor)

    def take(self, offered: Any) -> Any:
        return self._dlpack.from_dlpack(offered)

    def content(self, tensor: Any) -> bytes:
        if not tensor.numel():
            return b""
        return bytes(tensor.cpu().flatten().contiguous().view(self._torch.uint8).tolist())

    def dtype(self, tensor: Any) -> str:
        return str(tensor.dtype).rpartition(".")[2]


class TensorFlow(Bridge):
    """Its tensors are always dense."""

    def __init__(self) -> None:
        self._tf = import_module("tensorflow")
        # It would take all of a GPU's memory, and leave none for the other models.
        self._tf.config.set_visible_devices([], "GPU")

    def view(self, storage: bytes, order: Any) -> Any:
        dtype = self._tf.as_dtype(dtype_name(order["datatype"]))
        values = _host_view(storage, order, f"u{dtype.size}")
        # As bytes: TensorFlow 2.22 crashes when it is given an array of NumPy 1.
        flat = self._tf.io.decode_raw(values.tobytes(), dtype)
        return self._tf.reshape(flat, order["shape"])

    def capsule(self, tensor: Any) -> Any:
        return self._tf.experimental.dlpack.to_dlpack(tensor)

    def take(self, offered: Any) -> Any:
        return self._tf.experimental.dlpack.from_dlpack(_as_object(offered).__dlpack__())

    def content(self, tensor: Any) -> bytes:
        return bytes(tensor.numpy().tobytes())


class CuPy(Bridge):
    """Its arrays are always on the GPU."""

    def __init__(self) -> None:
        self._cupy = import_module("cupy")

    def view(self, storage: bytes, order: Any) -> Any:
        dtype = np.dtype(dtype_name(order["datatype"]))
        flat = self._cupy.asarray(np.frombuffer(storage, np.uint8))
        strides = tuple(stride * dtype.itemsize for stride in order["strides"])
        start = flat.data + order["start"]
        return self._cupy.ndarray(tuple(order["shape"]), dtype, start, strides)

    def capsule(self, tensor: Any) -> Any:
        self._cupy.cuda.Device().synchronize()
        return tensor.__dlpack__()

    def take(self, offered: Any) -> Any:
        return self._cupy.from_dlpack(offered)

    def content(self, tensor: Any) -> bytes:
        return bytes(tensor.get().tobytes())


BRIDGES: dict[str, Callable[[], Bridge]] = {
    "numpy": NumPy,
    "torch": partial(Torch, "cpu"),
    "torch-cuda": partial(Torch, "cuda"),
    "tensorflow": TensorFlow,
    "cupy": CuPy,
}
