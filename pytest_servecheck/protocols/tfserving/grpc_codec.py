"""Tensors as TensorFlow's TensorProto. Its fields are in core/framework/tensor.proto."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.core.tensors import (
    DTYPES,
    Array,
    bytes_tensor,
    from_raw,
    size_of,
    with_shape,
)
from pytest_servecheck.protocols.client import numbers_to_array
from pytest_servecheck.protocols.messages import WireTensor
from pytest_servecheck.protocols.tfserving.service import DATATYPES, TENSORFLOW_TYPES

_FIELDS = {
    **dict.fromkeys(("INT8", "INT16", "INT32", "UINT8", "UINT16"), "int_val"),
    # These two hold each value's bits.
    **dict.fromkeys(("FP16", "BF16"), "half_val"),
    "BOOL": "bool_val",
    "BYTES": "string_val",
    "FP32": "float_val",
    "FP64": "double_val",
    "INT64": "int64_val",
    "UINT32": "uint32_val",
    "UINT64": "uint64_val",
}


def fill_tensor(proto: Any, tensor: WireTensor, *, raw: bool) -> None:
    """`raw` chooses `tensor_content`, which clients do not use for strings."""
    proto.dtype = TENSORFLOW_TYPES[tensor.datatype]
    for size in tensor.shape:
        proto.tensor_shape.dim.add(size=size)
    field = _FIELDS[tensor.datatype]
    if raw and tensor.datatype != "BYTES":
        proto.tensor_content = tensor.raw()
    elif field == "half_val":
        proto.half_val.extend(tensor.values.ravel().view(np.uint16).tolist())
    else:
        getattr(proto, field).extend(tensor.elements())


def read_tensor(proto: Any) -> Array:
    """Raises ValueError unless the values fill the shape."""
    known = proto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number
    theirs = known[proto.dtype].name if proto.dtype in known else f"the dtype {proto.dtype}"
    if theirs not in DATATYPES:
        raise Unsupported(f"An output has {theirs}, which is no inference datatype.")
    datatype, shape = DATATYPES[theirs], [axis.size for axis in proto.tensor_shape.dim]
    if content := proto.tensor_content:
        return (
            _strings(content, shape) if datatype == "BYTES" else from_raw(content, datatype, shape)
        )
    values = list(getattr(proto, _FIELDS[datatype]))
    if datatype == "BYTES":
        return with_shape(bytes_tensor(values), shape)
    if _FIELDS[datatype] == "half_val":
        return with_shape(numbers_to_array(values, "UINT16").view(DTYPES[datatype]), shape)
    return with_shape(numbers_to_array(values, datatype), shape)


def _strings(content: bytes, shape: list[int]) -> Array:
    """With --enable_serialization_as_tensor_content: each length as a varint, then the strings."""
    lengths, offset = [], 0
    for _ in range(size_of(shape)):
        length = shift = 0
        while True:
            if offset == len(content):
                raise ValueError("the lengths of the strings are cut off")
            if shift > 63:
                raise ValueError("the length of a string has more than 64 bits")
            length |= (content[offset] & 0x7F) << shift
            offset, shift = offset + 1, shift + 7
            if content[offset - 1] < 0x80:
                break
        lengths.append(length)
    ends = list(accumulate(lengths, initial=offset))
    if ends[-1] != len(content):
        raise ValueError("the strings do not have their lengths")
    return with_shape(bytes_tensor([content[start:end] for start, end in pairwise(ends)]), shape)
