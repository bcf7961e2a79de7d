"""Make and read DLPack capsules with ctypes, since the official images have no framework.

Runs inside the server. The structures are those of dmlc/dlpack:include/dlpack/dlpack.h.
"""

from __future__ import annotations

import ctypes
from collections import deque
from typing import Any

CPU, CUDA, CUDA_HOST = 1, 2, 3
# A capsule keeps a pointer to its name, so these must live as long as the process.
FRESH, USED = b"dltensor", b"used_dltensor"
# What a released tensor is overwritten with, so that a late read is wrong on every run.
POISON = 0xEE

_Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Managed(ctypes.Structure):
    """DLManagedTensor, with the structures inside it laid out flat."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", _Deleter),
    )


def _api(name: str, result: Any, *arguments: Any) -> Any:
    """A prototype of our own: frameworks set other types on those of `ctypes.pythonapi`."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_new = _api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
_pointer = _api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_rename = _api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
name_of = _api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)

_lent: dict[int, Producer] = {}
# Kept for a while, so that a consumer's late read or second release is seen, and is no crash.
_taken_back: deque[Producer] = deque(maxlen=64)


class Producer:
    """Lends `storage` as the tensor that `header` describes, and counts its releases."""

    def __init__(self, storage: bytes, header: dict[str, Any]) -> None:
        self.releases = 0
        self._storage = ctypes.create_string_buffer(storage)
        code, bits, lanes = header["type"]
        self.managed = Managed(
            # torch gives an empty tensor no address.
            data=None if 0 in header["shape"] else self.address + header["start"],
            device=tuple(header["device"]),
            ndim=len(header["shape"]),
            code=code,
            bits=bits,
            lanes=lanes,
            shape=_integers(header["shape"]),
            strides=None if header["strides"] is None else _integers(header["strides"]),
            byte_offset=header["byte_offset"],
            deleter=_Deleter(self._release),
        )

    @property
    def address(self) -> int:
        return ctypes.addressof(self._storage)

    def __dlpack__(self, stream: int | None = None) -> Any:
        _lent[id(self)] = self
        return _new(ctypes.addressof(self.managed), FRESH, None)

    def __dlpack_device__(self) -> tuple[int, ...]:
        return tuple(self.managed.device)

    def spoil(self) -> None:
        ctypes.memset(self._storage, POISON, len(self._storage))

    def take_back(self) -> None:
        if _lent.pop(id(self), None):
            _taken_back.append(self)

    def _release(self, _managed: int) -> None:
        self.releases += 1
        self.spoil()
        self.take_back()


class Consumer:
    """Takes over a capsule as the specification asks: rename it, read, then release once."""

    def __init__(self, capsule: Any) -> None:
        self.managed = Managed.from_address(_pointer(capsule, FRESH))
        _rename(capsule, USED)

    @property
    def address(self) -> int:
        return int((self.managed.data or 0) + self.managed.byte_offset)

    def header(self) -> dict[str, Any]:
        managed, rank = self.managed, self.managed.ndim
        return {
            "type": [managed.code, managed.bits, managed.lanes],
            "shape": managed.shape[:rank],
            "strides": managed.strides[:rank] if managed.strides else None,
            "device": list(managed.device),
        }

    def byte_count(self) -> int:
        count = int(self.managed.bits * self.managed.lanes + 7) // 8
        for size in self.managed.shape[: self.managed.ndim]:
            count *= size
        return count

    def read(self) -> bytes:
        """The bytes of a dense tensor in host memory."""
        count = self.byte_count()
        return ctypes.string_at(self.address, count) if count else b""

    def release(self) -> None:
        if self.managed.deleter:
            self.managed.deleter(ctypes.addressof(self.managed))


def _integers(values: list[int]) -> Any:
    return (ctypes.c_int64 * len(values))(*values)
