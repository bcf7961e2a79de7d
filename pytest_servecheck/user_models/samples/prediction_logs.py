"""TensorFlow Serving's warm-up records and request logs: a TFRecord file of PredictionLog.

Field numbers are those of its apis/{prediction_log,predict,model}.proto, and of TensorFlow's
tensor.proto.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from pytest_servecheck.artifacts.wire import Message, Source
from pytest_servecheck.core.tensors import (
    DTYPES,
    Array,
    bytes_tensor,
    flat_from_raw,
    from_raw,
    size_of,
    with_shape,
)
from pytest_servecheck.protocols.tfserving.service import SIGNATURE_NAME
from pytest_servecheck.user_models.samples.parameters import refuse_unsent
from pytest_servecheck.user_models.samples.wanted import (
    Part,
    Unusable,
    Wanted,
    located,
    require_small,
)

WARM_UP_FILE = "tf_serving_warmup_requests"
# A record's length and that length's checksum. The data's own checksum follows the data.
_HEADER, _FOOTER_SIZE = struct.Struct("<QI"), 4
_PREDICT_LOG, _TENSOR_CONTENT = 6, 4
# By TensorFlow's number for it: the datatype, and the field that lists its values.
_VALUES = {
    **{1: ("FP32", 5), 2: ("FP64", 6), 19: ("FP16", 13), 14: ("BF16", 13)},
    **{6: ("INT8", 7), 5: ("INT16", 7), 3: ("INT32", 7), 9: ("INT64", 10)},
    **{4: ("UINT8", 7), 17: ("UINT16", 7), 22: ("UINT32", 16), 23: ("UINT64", 17)},
    **{10: ("BOOL", 11), 7: ("BYTES", 8)},
}


def starts_a_record(head: bytes) -> bool:
    return len(head) >= _HEADER.size and _HEADER.unpack_from(head)[1] == _checksum(head[:8])


def read_prediction_logs(file: Path, wanted: Wanted) -> Iterator[Part]:
    with file.open("rb") as stream:
        for place in (f"record {number}" for number in count(1)):
            if not (header := stream.read(_HEADER.size)):
                return
            with located(place):
                if not starts_a_record(header):
                    raise Unusable("the header is not that of a TFRecord")
                require_small(size := _HEADER.unpack(header)[0])
                if len(record := stream.read(size + _FOOTER_SIZE)) < size + _FOOTER_SIZE:
                    raise Unusable("the file is cut off", "Copy it again.")
                log = Message(Source(io.BytesIO(record), size, size), 0, size)
                part = _part(log, place, wanted)
            yield part


def _part(log: Message, place: str, wanted: Wanted) -> Part:
    if not log.has(_PREDICT_LOG):
        fix = "The checks call predict. Keep only the records that have a predict_log."
        raise Unusable("there is no PredictionLog of a predict call", fix)
    request, response = (log.message(_PREDICT_LOG).message(side) for side in (1, 2))
    if wanted.side == "outputs":
        return Part(_tensors(response, 1), place)
    refuse_unsent({SIGNATURE_NAME: request.message(1).text(3)}, wanted)
    recorded = _tensors(response, 1) if wanted.answers else None
    return Part(_tensors(request, 2), place, recorded=recorded or None)


def _tensors(holder: Message, field: int) -> dict[str, Array]:
    return {name: _tensor(name, proto) for name, proto in holder.entries(field)}


def _tensor(name: str, proto: Message) -> Array:
    if proto.number(1) not in _VALUES:
        raise Unusable(f"{name} has the dtype {proto.number(1)}, which no server takes")
    datatype, field = _VALUES[proto.number(1)]
    shape = [axis.number(1) for axis in proto.message(2).messages(2)]
    if content := proto.contents(_TENSOR_CONTENT):
        if datatype == "BYTES":
            raise Unusable(f"the text of {name} is in tensor_content", "Put it in string_val.")
        return from_raw(content[-1], datatype, shape)
    if datatype == "BYTES":
        flat = bytes_tensor(proto.contents(field))
    elif datatype in ("FP32", "FP64"):
        flat = flat_from_raw(b"".join(proto.contents(field)), datatype)
    else:
        numbers = np.array(proto.numbers(field), np.int64)
        is_half = datatype in ("FP16", "BF16")
        flat = numbers.astype(np.uint16 if is_half else DTYPES[datatype]).view(DTYPES[datatype])
    if 0 < flat.size < (size := size_of(shape)):
        # TensorFlow repeats the last value.
        require_small(size * flat.itemsize)
        flat = np.concatenate([flat, flat[-1:].repeat(size - flat.size)])
    return with_shape(flat, shape)


def _checksum(data: bytes) -> int:
    """CRC-32C, masked as TFRecord does."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    crc ^= 0xFFFFFFFF
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF
