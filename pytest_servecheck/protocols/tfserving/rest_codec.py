"""Tensors as nested JSON lists, in row form (`instances`) or column form (`inputs`)."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.core.tensors import DTYPES, Array, Tensors, bytes_tensor
from pytest_servecheck.protocols.client import numbers_to_array
from pytest_servecheck.protocols.messages import Request, WireTensor
from pytest_servecheck.protocols.tfserving.service import SIGNATURE_NAME, Port, signature_name

# The table in api_rest.md leaves these out, and calls what it leaves out unsupported.
_NOT_IN_JSON = ("UINT16", "FP16", "BF16")


def encode_request(request: Request, *, rows: bool) -> dict[str, Any]:
    """Raises Unsupported for what the form has no way to say."""
    if request.outputs:
        raise Unsupported("A REST request to TensorFlow Serving cannot name outputs.")
    columns = {tensor.name: _nested(tensor) for tensor in request.inputs}
    named = SIGNATURE_NAME in request.parameters
    body: dict[str, Any] = {SIGNATURE_NAME: signature_name(request)} if named else {}
    if not rows:
        return {**body, "inputs": columns}
    first_axes = {tensor.shape[:1] for tensor in request.inputs}
    if len(first_axes) != 1 or () in first_axes:
        raise Unsupported("The row form holds only inputs that agree in their first axis.")
    instances = [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]
    return {**body, "instances": instances}


def parse_reply(content: bytes) -> Any:
    """Only an output named *_bytes is in Base64: any other has its bytes as they are."""
    return json.loads(content.decode(errors="surrogateescape"))


def decode_reply(body: Any, ports: Mapping[str, Port], *, rows: bool) -> Tensors:
    """JSON has no datatypes, and a lone output has no name: `ports` has both. Raises ValueError."""
    key = "predictions" if rows else "outputs"
    if not isinstance(body, dict) or key not in body:
        raise ValueError(f"it has no {key!r}")
    value = body[key]
    if rows and not isinstance(value, list):
        raise ValueError("'predictions' is no list")
    if len(ports) == 1:
        columns = dict.fromkeys(ports, value)
    elif not all(
        isinstance(each, dict) and each.keys() == ports.keys()
        for each in (value if rows else [value])
    ):
        raise ValueError(f"{key!r} does not name the outputs {sorted(ports)}")
    else:
        columns = {name: [row[name] for row in value] for name in ports} if rows else value
    return {name: _array(name, columns[name], port) for name, port in ports.items()}


def _nested(tensor: WireTensor) -> Any:
    _require_json_type(tensor.datatype)
    if 0 in tensor.shape[:-1]:
        raise Unsupported(f"Nested JSON lists cannot have the shape {list(tensor.shape)}.")
    items = tensor.elements()
    if tensor.datatype == "BYTES":
        items = [*map(_text, items)]
    if len(items) != math.prod(tensor.shape):
        raise Unsupported("Nested JSON lists cannot disagree with their own shape.")
    flat = np.empty(len(items), dtype=object)
    flat[:] = items
    return flat.reshape(tensor.shape).tolist()


def _text(item: bytes) -> str | dict[str, str]:
    try:
        return item.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(item).decode()}


def _array(name: str, value: Any, port: Port) -> Array:
    _require_json_type(port.datatype)
    shape, items = [], [value]
    while items and isinstance(items[0], list):
        shape.append(len(items[0]))
        if not all(isinstance(each, list) and len(each) == shape[-1] for each in items):
            raise ValueError(f"the lists of {name!r} differ in length")
        items = [item for each in items for item in each]
    if not items and port.shape:
        # An empty list hides the axes inside it.
        shape += [max(size, 0) for size in port.shape[len(shape) :]]
    return _flat(name, items, port.datatype).reshape(shape)


def _flat(name: str, items: Sequence[Any], datatype: str) -> Array:
    if datatype == "BYTES":
        return bytes_tensor([_bytes(name, item) for item in items])
    kinds = (bool,) if datatype == "BOOL" else (int, float)
    for item in items:
        if type(item) not in kinds:
            raise ValueError(f"{name!r} holds {item!r:.40}, which is no {datatype}")
    return numbers_to_array(items, datatype)


def _bytes(name: str, item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if isinstance(item, dict) and isinstance(item.get("b64"), str):
        return base64.b64decode(item["b64"], validate=True)
    raise ValueError(f"{name!r} holds {item!r:.40}, which is no string")


def _require_json_type(datatype: str) -> None:
    if datatype in _NOT_IN_JSON or datatype not in DTYPES:
        raise Unsupported(f"TensorFlow Serving's REST API does not carry {datatype}.")
