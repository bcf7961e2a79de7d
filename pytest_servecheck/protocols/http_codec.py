"""Inference bodies over HTTP: plain JSON, or JSON followed by binary tensor data."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.core.tensors import (
    DTYPES,
    FLOATS,
    Array,
    Tensors,
    bytes_tensor,
    from_raw,
    with_shape,
)
from pytest_servecheck.protocols.client import by_name, numbers_to_array
from pytest_servecheck.protocols.messages import Request, WireTensor

HEADER_LENGTH = "Inference-Header-Content-Length"


def encode_request(request: Request, *, binary: bool) -> tuple[bytes, dict[str, str]]:
    """The body, and the headers that describe it."""
    blobs = [tensor.raw_view() for tensor in request.inputs] if binary else []
    entries: list[dict[str, Any]] = [
        {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape}
        | (
            {"parameters": {"binary_data_size": len(blobs[index])}}
            if binary
            else {"data": _json_elements(tensor)}
        )
        for index, tensor in enumerate(request.inputs)
    ]
    for entry, tensor in zip(entries, request.inputs, strict=True):
        if tensor.content_type:
            entry.setdefault("parameters", {})["content_type"] = tensor.content_type
    as_binary = {"parameters": {"binary_data": True}} if binary else {}
    optional = {
        "id": request.id,
        "parameters": ({"binary_data_output": True} if binary else {}) | dict(request.parameters),
        "outputs": [{"name": name} | as_binary for name in request.outputs],
    }
    document = {"inputs": entries} | {key: value for key, value in optional.items() if value}
    text = json.dumps(document).encode()
    if not binary:
        return text, {"Content-Type": "application/json"}
    headers = {"Content-Type": "application/octet-stream", HEADER_LENGTH: str(len(text))}
    return b"".join([text, *blobs]), headers


def parse_json(raw: bytes) -> Any:
    """None for what is not JSON. Bytes that are not UTF-8 survive inside strings."""
    try:
        return json.loads(raw.decode(errors="surrogateescape"))
    except (ValueError, RecursionError):
        return None


def decode_reply(
    raw: bytes, header_length: str | None, *, null_is_nan: bool = False
) -> tuple[dict[str, Any], Tensors]:
    """The JSON part and the outputs. Raises ValueError for a reply that breaks the protocol."""
    split = len(raw) if header_length is None else int(header_length)
    if not 0 <= split <= len(raw):
        raise ValueError(f"its {HEADER_LENGTH} is {split}, and it has {len(raw)} bytes")
    document = parse_json(raw[:split])
    if not isinstance(document, dict):
        raise ValueError(f"it is not a JSON object: {raw[:200]!r}")
    blobs = io.BytesIO(raw[split:])
    entries = _field(document, "outputs", list)
    outputs = by_name(
        (_field(each, "name", str), _decode_output(each, blobs, null_is_nan)) for each in entries
    )
    if blobs.read(1):
        raise ValueError("binary data is left over after the last output")
    return document, outputs


def _json_elements(tensor: WireTensor) -> list[Any]:
    try:
        return [item.decode() if isinstance(item, bytes) else item for item in tensor.elements()]
    except UnicodeDecodeError:
        raise Unsupported(f"JSON cannot carry {tensor.name}, whose bytes are not text.") from None


def _field(entry: object, key: str, kind: type) -> Any:
    if not isinstance(entry, dict) or type(entry.get(key)) is not kind:
        raise ValueError(f"{key!r} is missing, or is no {kind.__name__}")
    return entry[key]


def _decode_output(entry: dict[str, Any], blobs: io.BytesIO, null_is_nan: bool) -> Array:
    datatype, shape = _field(entry, "datatype", str), _field(entry, "shape", list)
    if datatype not in DTYPES or not all(type(axis) is int for axis in shape):
        raise ValueError(f"an output has the datatype {datatype!r} and the shape {shape}")
    parameters = entry.get("parameters")
    if isinstance(parameters, dict) and "binary_data_size" in parameters:
        size = _field(parameters, "binary_data_size", int)
        if len(blob := blobs.read(size)) != size:
            raise ValueError(f"an output claims {size} bytes, and has {len(blob)}")
        return from_raw(blob, datatype, shape)
    items = list(_flatten(_field(entry, "data", list)))
    if null_is_nan and datatype in FLOATS:
        items = [np.nan if item is None else item for item in items]
    return with_shape(_from_json(items, datatype), shape)


def _flatten(data: list[Any]) -> Iterator[Any]:
    for item in data:
        yield from _flatten(item) if isinstance(item, list) else (item,)


def _from_json(items: list[Any], datatype: str) -> Array:
    allowed = {"BYTES": (str,), "BOOL": (bool,)}.get(datatype, (int, float))
    for item in items:
        if type(item) not in allowed:
            raise ValueError(f"{item!r} is no {datatype}")
    if datatype == "BYTES":
        return bytes_tensor([item.encode(errors="surrogateescape") for item in items])
    return np.array(items, bool) if datatype == "BOOL" else numbers_to_array(items, datatype)
