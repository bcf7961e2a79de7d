"""Inference messages over gRPC, with typed or raw contents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tritonclient.grpc import service_pb2

from pytest_servecheck.core.tensors import (
    DTYPES,
    Array,
    bytes_tensor,
    datatype_of,
    from_raw,
    with_shape,
)
from pytest_servecheck.protocols.client import by_name, numbers_to_array
from pytest_servecheck.protocols.messages import Reply, Request, Status

CONTENTS_FIELDS = {
    "BOOL": "bool_contents",
    "INT8": "int_contents",
    "INT16": "int_contents",
    "INT32": "int_contents",
    "INT64": "int64_contents",
    "UINT8": "uint_contents",
    "UINT16": "uint_contents",
    "UINT32": "uint_contents",
    "UINT64": "uint64_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    "BYTES": "bytes_contents",
}
_PARAMETER_FIELDS = {
    bool: "bool_param",
    int: "int64_param",
    float: "double_param",
    str: "string_param",
}


def encode_request(request: Request, *, raw: bool) -> Any:
    message = service_pb2.ModelInferRequest(
        model_name=request.model,
        model_version=request.version,
        id=request.id,
        outputs=[{"name": name} for name in request.outputs],
    )
    for key, value in request.parameters.items():
        is_unsigned = type(value) is int and value >= 2**63
        field = "uint64_param" if is_unsigned else _PARAMETER_FIELDS[type(value)]
        setattr(message.parameters[key], field, value)
    for tensor in request.inputs:
        entry = message.inputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.shape)
        if tensor.content_type:
            entry.parameters["content_type"].string_param = tensor.content_type
        if raw:
            message.raw_input_contents.append(tensor.raw())
        else:
            getattr(entry.contents, _contents_field(tensor.values)).extend(tensor.elements())
    return message


def decode_reply(request: Request, status: Status, message: Any) -> Reply:
    try:
        outputs = by_name(
            zip([each.name for each in message.outputs], _arrays(message), strict=True)
        )
    except ValueError as fault:
        raise status.malformed(fault) from None
    name, version, reply_id = message.model_name, message.model_version, message.id
    return Reply(request, status, outputs, name or None, version or None, reply_id or None, message)


def decode_streamed(requests: Sequence[Request], call: str, response: Any) -> Reply:
    """One response of a stream, joined by its id to the request that it answers."""
    message = response.infer_response
    request = next((each for each in requests if each.id == message.id), requests[0])
    mark = message.parameters.get("triton_final_response")
    final = None if mark is None else mark.bool_param
    if not response.error_message:
        return replace(decode_reply(request, Status("gRPC OK", "ok", call), message), final=final)
    # An error on a stream is only text, so whose fault it is cannot be told.
    status = Status("gRPC stream error", "server-error", call, response.error_message)
    return Reply(request, status, id=message.id or None, body=message, final=final)


def _contents_field(values: Array) -> str:
    datatype = datatype_of(values)
    if datatype not in CONTENTS_FIELDS:
        raise ValueError(f"{datatype} has no typed field. Use the transport 'grpc-raw'.")
    return CONTENTS_FIELDS[datatype]


def _arrays(message: Any) -> list[Array]:
    entries, blobs = message.outputs, message.raw_output_contents
    for entry in entries:
        if entry.datatype not in (DTYPES if blobs else CONTENTS_FIELDS):
            raise ValueError(f"{entry.name} cannot have the datatype {entry.datatype!r}")
        if blobs and entry.contents.ByteSize():
            raise ValueError(f"{entry.name} has typed contents in a raw reply")
    if not blobs:
        return [_typed_array(entry) for entry in entries]
    if len(blobs) != len(entries):
        raise ValueError(f"{len(entries)} outputs have {len(blobs)} raw entries")
    return [
        from_raw(blob, entry.datatype, list(entry.shape))
        for entry, blob in zip(entries, blobs, strict=True)
    ]


def _typed_array(entry: Any) -> Array:
    items = list(getattr(entry.contents, CONTENTS_FIELDS[entry.datatype]))
    is_bytes = entry.datatype == "BYTES"
    flat = bytes_tensor(items) if is_bytes else numbers_to_array(items, entry.datatype)
    return with_shape(flat, list(entry.shape))
