"""Datatypes of the Open Inference Protocol, and tensors as bytes."""

from __future__ import annotations

import base64
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from pytest_servecheck.core.stand_ins import with_stand_ins, without_stand_ins

Array = npt.NDArray[Any]
Tensors = Mapping[str, Array]

DTYPES: Mapping[str, np.dtype[Any]] = {
    "BOOL": np.dtype(np.bool_),
    "UINT8": np.dtype(np.uint8),
    "UINT16": np.dtype(np.uint16),
    "UINT32": np.dtype(np.uint32),
    "UINT64": np.dtype(np.uint64),
    "INT8": np.dtype(np.int8),
    "INT16": np.dtype(np.int16),
    "INT32": np.dtype(np.int32),
    "INT64": np.dtype(np.int64),
    "FP16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "FP32": np.dtype(np.float32),
    "FP64": np.dtype(np.float64),
    "BYTES": np.dtype(object),
}
FLOATS = ("FP16", "BF16", "FP32", "FP64")
# The name of an input that nothing names.
LONE_INPUT = "input-0"
MAX_AXES = 64

_DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
_WORTH_A_VIEW = 2**12
_LENGTH = struct.Struct("<I")


@dataclass(frozen=True)
class TensorSpec:
    """One input or output. -1 marks a variable axis; a batch axis is not part of `shape`."""

    name: str
    datatype: str
    shape: tuple[int, ...]
    ragged: bool = False
    optional: bool = False


def datatype_of(array: Array) -> str:
    if array.dtype.kind in "OSU":
        return "BYTES"
    if name := _DATATYPES.get(array.dtype) or _DATATYPES.get(array.dtype.newbyteorder("=")):
        return name
    raise TypeError(f"{array.dtype} is no inference datatype. Use one of {', '.join(DTYPES)}.")


def as_tensor(values: npt.ArrayLike) -> Array:
    """An array in the form that replies have: native byte order, and text as UTF-8 bytes."""
    try:
        array = np.asarray(values)
    except UnicodeDecodeError:
        # NumPy makes text of bytes that stand beside text.
        array = np.asarray(values, dtype=object)
    datatype = datatype_of(array)
    if datatype != "BYTES":
        return array.astype(DTYPES[datatype], copy=False)
    # NumPy's own string types drop trailing NUL bytes, so start again from what was given.
    items = np.asarray(values, dtype=object).flat
    return bytes_tensor([_as_bytes(item) for item in items]).reshape(array.shape)


def bytes_tensor(items: Sequence[bytes]) -> Array:
    array = np.empty(len(items), dtype=object)
    array[:] = items
    return array


def to_raw(array: Array) -> bytes:
    """Row-major and little-endian; each BYTES element follows its 4-byte length."""
    if datatype_of(array) == "BYTES":
        return b"".join(_LENGTH.pack(len(item)) + item for item in array.flat)
    return array.tobytes()


def raw_view(array: Array) -> memoryview:
    """The bytes of `to_raw`, with no copy where the array holds them so."""
    if array.dtype == object or array.nbytes < _WORTH_A_VIEW:
        return memoryview(to_raw(array))
    return array.ravel().view(np.uint8).data


def from_raw(raw: bytes, datatype: str, shape: Sequence[int]) -> Array:
    """The inverse of `to_raw`. Raises ValueError unless `raw` fills the shape exactly."""
    return with_shape(flat_from_raw(raw, datatype), shape)


def flat_from_raw(raw: bytes, datatype: str) -> Array:
    return _split(raw) if datatype == "BYTES" else np.frombuffer(raw, DTYPES[datatype]).copy()


def tensors_to_json(tensors: Tensors) -> dict[str, Any]:
    """Exact to the bit, but for secrets, which only a process that knows them reads back."""
    return {name: _to_entry(array) for name, array in tensors.items()}


def tensors_from_json(entries: Mapping[str, Any]) -> Tensors:
    return {name: _from_entry(entry) for name, entry in entries.items()}


def without_secrets(array: Array) -> Array:
    return _with_texts(array, with_stand_ins)


def with_secrets(array: Array) -> Array:
    """The inverse of `without_secrets`, for those that this process knows."""
    return _with_texts(array, without_stand_ins)


def _to_entry(array: Array) -> dict[str, Any]:
    raw = to_raw(without_secrets(array))
    entry = {
        "datatype": datatype_of(array),
        "shape": array.shape,
        "base64": base64.b64encode(raw).decode(),
    }
    return entry if raw == to_raw(array) else {**entry, "masked": True}


def _from_entry(entry: Mapping[str, Any]) -> Array:
    array = from_raw(base64.b64decode(entry["base64"]), entry["datatype"], entry["shape"])
    return with_secrets(array) if entry.get("masked") else array


def _with_texts(array: Array, change: Callable[[bytes], bytes]) -> Array:
    """Text also travels as an array of its bytes."""
    if datatype_of(array) == "BYTES":
        return bytes_tensor([change(item) for item in array.flat]).reshape(array.shape)
    is_bytes = datatype_of(array) in ("UINT8", "INT8")
    if is_bytes and (changed := change(raw := array.tobytes())) != raw:
        return np.frombuffer(changed, array.dtype).reshape(array.shape).copy()
    return array


def size_of(shape: Sequence[int]) -> int:
    """Raises ValueError for more axes than NumPy has: their product alone could take hours."""
    if len(shape) > MAX_AXES:
        raise ValueError(f"a shape has {len(shape)} axes, and the limit is {MAX_AXES}")
    return math.prod(shape)


def with_shape(flat: Array, shape: Sequence[int]) -> Array:
    if flat.size != size_of(shape) or any(axis < 0 for axis in shape):
        raise ValueError(f"{flat.size} values do not fill the shape {list(shape)}")
    return flat.reshape(shape)


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise TypeError(f"A BYTES tensor holds text or bytes, not {type(item).__name__}.")


def _split(raw: bytes) -> Array:
    items, offset = [], 0
    while offset < len(raw):
        start = offset + _LENGTH.size
        offset = start + int.from_bytes(raw[offset:start], "little")
        if offset > len(raw):
            raise ValueError("a BYTES element is cut off")
        items.append(raw[start:offset])
    return bytes_tensor(items)
