"""A call that passes through the proxy, and its answer. The same fault works on HTTP and gRPC.

A call has:
    kind, model, version, protocol ("http" or "grpc")
    message      the JSON part or the protobuf message, to read or change
    inputs       the arrays by name, to read or change (of a well-formed inference)
    forward()    sends it, as changed, to the server and returns the answer
    accept()     an answer that says yes, without asking the server
    refuse(400)  an error answer; on gRPC, with the code that matches
    hang()       keeps silent until the check is over
    memory       a dict that all calls of one check share
On HTTP it also has `method`, `path`, `headers` and the raw `body`.

An answer has `ok`, `message` and `outputs`, which work likewise; on HTTP also `status` and `body`.

A "stream" has `requests` instead of `message`: an iterable of protobuf messages, to replace.
Its `forward()` yields an answer for each response, and its fault returns or yields answers.
"""

import json
import re
from functools import cached_property
from urllib.parse import unquote

import grpc

from pytest_servecheck.core.tensors import datatype_of, from_raw, to_raw
from pytest_servecheck.protocols import grpc_codec, http_codec
from pytest_servecheck.protocols.http_codec import HEADER_LENGTH

_MODEL = r"/v2/models/(?P<model>[^/]+)(/versions/(?P<version>[^/]+))?"
_REPOSITORY = r"/v2/repository/models/(?P<model>[^/]+)"
# Each kind's HTTP path and gRPC method.
_ROUTES = {
    "live": ("/v2/health/live", "ServerLive"),
    "ready": ("/v2/health/ready", "ServerReady"),
    "server-metadata": ("/v2", "ServerMetadata"),
    "model-ready": (f"{_MODEL}/ready", "ModelReady"),
    "model-metadata": (_MODEL, "ModelMetadata"),
    "infer": (f"{_MODEL}/infer", "ModelInfer"),
    "stream": ("", "ModelStreamInfer"),
    "statistics": (f"{_MODEL}/stats", "ModelStatistics"),
    "config": (f"{_MODEL}/config", "ModelConfig"),
    "load": (f"{_REPOSITORY}/load", "RepositoryModelLoad"),
    "unload": (f"{_REPOSITORY}/unload", "RepositoryModelUnload"),
    "index": ("/v2/repository/index", "RepositoryIndex"),
}
KINDS = (*_ROUTES, "other")
_GRPC_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    404: grpc.StatusCode.NOT_FOUND,
    500: grpc.StatusCode.INTERNAL,
    501: grpc.StatusCode.UNIMPLEMENTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


class Hung(Exception):
    """The call gets no answer."""


class _Call:
    def hang(self):
        self.check_is_over.wait()
        raise Hung


class _HttpBody:
    """Sent on byte for byte, unless a fault looked at its message or tensors."""

    @cached_property
    def message(self):
        return http_codec.parse_json(self.body[: self._split])

    @property
    def _split(self):
        return int(self.headers.get(HEADER_LENGTH, len(self.body)))

    def _decode(self, side):
        text = json.dumps({"outputs": self.message[side]}).encode()
        _, tensors = http_codec.decode_reply(text + self.body[self._split :], str(len(text)))
        return {name: array.copy() for name, array in tensors.items()}

    def _encode(self, side):
        if vars(self).get("message") is None:
            return self.body, self.headers
        blobs = self.body[self._split :]
        is_binary = HEADER_LENGTH in self.headers
        if side in vars(self):
            tensors = getattr(self, side)
            self.message[side] = [_json_entry(*each, is_binary) for each in tensors.items()]
            blobs = b"".join(map(to_raw, tensors.values())) if is_binary else b""
        text = json.dumps(self.message).encode()
        return text + blobs, self.headers | ({HEADER_LENGTH: str(len(text))} if is_binary else {})


class HttpCall(_Call, _HttpBody):
    protocol = "http"

    def __init__(self, method, path, headers, body, send):
        self.method, self.path, self.headers, self.body = method, path, headers, body
        self._send = send
        self.kind, self.model, self.version = "other", "", ""
        for kind, (route, _) in _ROUTES.items():
            if found := re.fullmatch(route, path):
                names = found.groupdict("")
                self.kind, self.version = kind, names.get("version", "")
                self.model = unquote(names.get("model", ""))

    @cached_property
    def inputs(self):
        return self._decode("inputs")

    def forward(self):
        return HttpAnswer(*self._send(self.method, self.path, *self._encode("inputs")))

    def accept(self):
        document = {"model_name": self.model, "outputs": []} if self.kind == "infer" else {}
        return HttpAnswer(200, {}, json.dumps(document).encode())

    def refuse(self, status, reason="planted"):
        return HttpAnswer(status, {}, json.dumps({"error": reason}).encode())


class HttpAnswer(_HttpBody):
    def __init__(self, status, headers, body):
        self.status, self.headers, self.body = status, headers, body

    @property
    def ok(self):
        return self.status == 200

    @cached_property
    def outputs(self):
        return self._decode("outputs")

    def encoded(self):
        return self._encode("outputs")


class GrpcCall(_Call):
    protocol = "grpc"

    def __init__(self, method, message, reply_type, send):
        self.kind = next((kind for kind, route in _ROUTES.items() if route[1] == method), "other")
        self.message, self._reply_type, self._send = message, reply_type, send
        self.model = getattr(message, "model_name", getattr(message, "name", ""))
        self.version = getattr(message, "model_version", getattr(message, "version", ""))

    @cached_property
    def inputs(self):
        return _grpc_tensors(self.message.inputs, self.message.raw_input_contents)

    def forward(self):
        if "inputs" in vars(self):
            _set_grpc_tensors(self.message.inputs, self.message.raw_input_contents, self.inputs)
        try:
            return GrpcAnswer(self._send(self.message))
        except grpc.RpcError as error:
            return GrpcAnswer(None, error.code(), error.details())

    def accept(self):
        fields = self._reply_type.DESCRIPTOR.fields_by_name
        yes = {name: True for name in ("live", "ready") if name in fields}
        return GrpcAnswer(self._reply_type(**yes))

    def refuse(self, status, reason="planted"):
        return GrpcAnswer(None, _GRPC_CODES[status], reason)


class GrpcStream(GrpcCall):
    def __init__(self, method, requests, reply_type, send):
        super().__init__(method, None, reply_type, send)
        self.requests = requests

    def forward(self):
        try:
            yield from map(GrpcAnswer, self._send(iter(self.requests)))
        except grpc.RpcError as error:
            yield GrpcAnswer(None, error.code(), error.details())


class GrpcAnswer:
    def __init__(self, message, code=grpc.StatusCode.OK, reason=""):
        self.message, self.code, self.reason = message, code, reason

    @property
    def ok(self):
        return self.code is grpc.StatusCode.OK and not getattr(self.message, "error_message", "")

    @cached_property
    def outputs(self):
        return _grpc_tensors(self._inference.outputs, self._inference.raw_output_contents)

    def encoded(self):
        if "outputs" in vars(self):
            reply = self._inference
            _set_grpc_tensors(reply.outputs, reply.raw_output_contents, self.outputs)
        return self.message

    @property
    def _inference(self):
        return getattr(self.message, "infer_response", self.message)


def _json_entry(name, array, is_binary):
    entry = {"name": name, "datatype": datatype_of(array), "shape": list(array.shape)}
    if is_binary:
        return entry | {"parameters": {"binary_data_size": len(to_raw(array))}}
    items = array.ravel().tolist()
    if entry["datatype"] == "BYTES":
        items = [item.decode(errors="surrogateescape") for item in items]
    return entry | {"data": items}


def _grpc_tensors(entries, blobs):
    return {
        entry.name: from_raw(blobs[index], entry.datatype, list(entry.shape)).copy()
        if blobs
        else grpc_codec._typed_array(entry)
        for index, entry in enumerate(entries)
    }


def _set_grpc_tensors(entries, blobs, tensors):
    del entries[:], blobs[:]
    for name, array in tensors.items():
        entries.add(name=name, datatype=datatype_of(array), shape=array.shape)
        blobs.append(to_raw(array))
