"""A malformed request gets a client error, and the next good one works."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_servecheck.conformance.protocol.support import GOOD, NO_SUCH_MODEL
from pytest_servecheck.conformance.support import (
    CLIENT_ERRORS,
    GRPC,
    REST,
    TRITON_DOCS,
    assert_answers,
    assert_client_error,
    assert_refused_unharmed,
    cases,
    expect,
    over,
    over_both_protocols,
    over_every_transport,
    rule,
    sample_request,
)
from pytest_servecheck.core.compare import assert_tensor_equal
from pytest_servecheck.core.tensors import DTYPES, bytes_tensor
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.identity import identity
from pytest_servecheck.protocols.client import Client
from pytest_servecheck.protocols.http import model_path
from pytest_servecheck.protocols.http_codec import HEADER_LENGTH, encode_request
from pytest_servecheck.protocols.messages import Request

_BINARY = f"{TRITON_DOCS}/protocol/extension_binary_data.md#binary-tensor-request"
# The identity models' sample has six values.
_WRONG_COUNTS = {"too-few": 5, "too-many": 7}
_WRONG_LENGTHS = {"too-short": 20, "too-long": 28}
# As two images of 224 by 224 pixels.
_LARGE_BODY = 6 * 2**20


@rule("protocol.unknown-model", source=f"{REST}#inference; {CLIENT_ERRORS}")
@over_both_protocols
@cases(
    "request_",
    {"name": replace(GOOD, model=NO_SUCH_MODEL), "version": replace(GOOD, version="99")},
)
def test_unknown_model_is_refused(server: Server, client: Client, request_: Request) -> None:
    """Inference and metadata for an unknown model or version get a client error."""
    if request_.version:
        server.require("versions")
    model = server.load(ADD_SUB)

    assert_refused_unharmed(client.send(request_), client, model)
    assert_client_error(client.model_metadata(request_.model, request_.version).status)


@rule("protocol.unknown-route", source=CLIENT_ERRORS)
def test_unknown_route_is_refused(server: Server) -> None:
    """A path that is not part of the protocol gets a client error."""
    model = server.load(ADD_SUB)

    assert_refused_unharmed(server.http.get("/v2/no/such/route").status, server.http, model)


@rule("protocol.error-body", source=f"{REST}#inference-response-json-error-object")
@cases("call", {"metadata": "metadata", "inference": "inference"})
def test_error_has_a_json_body(server: Server, call: str) -> None:
    """A failed HTTP call has an error status and a JSON object, whose `error` is a string."""
    http = server.http
    missing = replace(GOOD, model=NO_SUCH_MODEL)

    answer = http.send(missing) if call == "inference" else http.model_metadata(missing.model)

    expect(not answer.status.ok, "accepted", "An unknown model was answered for.", answer.status)
    # The prose requires the key, and the OpenAPI file does not.
    if not (isinstance(answer.body, dict) and isinstance(answer.body.get("error", ""), str)):
        raise answer.status.malformed('it is not {"error": <string>}')


@rule("protocol.wrong-tensors", source=f"{REST}#inference-request-json-object; {CLIENT_ERRORS}")
@over_every_transport
@cases(
    "request_",
    {
        "missing-input": replace(GOOD, inputs=GOOD.inputs[:1]),
        "unknown-input": GOOD.altered("b", name="c"),
        "unknown-output": replace(GOOD, outputs=("product",)),
        "other-datatype": GOOD.altered("b", datatype="UINT32", values=np.ones((2, 4), np.uint32)),
        "unknown-datatype": GOOD.altered("b", datatype="INT33"),
        "other-shape": GOOD.altered("a", shape=(4, 2)).altered("b", shape=(4, 2)),
    },
)
def test_wrong_tensors_are_refused(server: Server, client: Client, request_: Request) -> None:
    """A request whose tensors do not fit the model gets a client error."""
    if all(tensor.datatype in DTYPES for tensor in request_.inputs):
        # The protocol does not say who holds a request against the metadata. Some leave it to
        # the model's own code.
        server.require("checked-signatures")
    model = server.load(ADD_SUB)

    assert_refused_unharmed(client.send(request_), client, model)


@rule("protocol.invalid-json", source=f"{REST}#inference-request-json-object; {CLIENT_ERRORS}")
@cases("body", {"empty": b"", "cut-off": b'{"inputs": [{"name": "a"', "array": b"[1, 2]"})
def test_invalid_json_is_refused(server: Server, body: bytes) -> None:
    """A body that is not a JSON object gets a client error."""
    model = server.load(ADD_SUB)

    response = server.http.exchange("POST", f"{model_path(model)}/infer", body)

    assert_refused_unharmed(response.status, server.http, model)


@rule("protocol.json-as-form", source=CLIENT_ERRORS)
def test_large_json_labelled_as_a_form(own_server: Server) -> None:
    """A large JSON request with the content type of a form, which is the default of curl and
    urllib, is answered or gets a client error.
    """
    model, http = own_server.load(ADD_SUB), own_server.http
    body = encode_request(GOOD, binary=False)[0].ljust(_LARGE_BODY)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}

    response = http.exchange("POST", f"{model_path(model)}/infer", body, headers)

    assert_answers(http, model)
    if not response.status.ok:
        assert_client_error(response.status)


@rule("protocol.missing-field", source=f"{REST}#request-input; {CLIENT_ERRORS}")
@cases("field", {name: name for name in ("inputs", "name", "shape", "datatype", "data")})
def test_missing_field_is_refused(server: Server, field: str) -> None:
    """A request without `inputs`, or an input without one of its four fields, is a client error."""
    model = server.load(ADD_SUB)
    document = json.loads(encode_request(GOOD, binary=False)[0])
    del (document if field == "inputs" else document["inputs"][0])[field]

    answer = server.http.post(f"{model_path(model)}/infer", document)

    assert_refused_unharmed(answer.status, server.http, model)


@rule("protocol.malformed-json-data", source=f"{REST}#tensor-data; {CLIENT_ERRORS}")
@cases(
    "changes",
    {
        **{case: {"payload": [1] * count} for case, count in _WRONG_COUNTS.items()},
        "negative-axis": {"shape": (-2, 3)},
        "axis-past-uint64": {"shape": (2**64, 3)},
    },
)
def test_malformed_json_data_is_refused(server: Server, changes: dict[str, Any]) -> None:
    """JSON numbers that do not fill the shape, or a shape that is none, get a client error."""
    model = server.load(identity("INT32"))

    reply = server.http.send(sample_request(model).altered("x", **changes))

    assert_refused_unharmed(reply, server.http, model)


@rule("protocol.json-wrong-type", source=f"{REST}#tensor-data; {CLIENT_ERRORS}")
@cases("element", {"string": "1", "float": 1.0, "boolean": True})
def test_wrong_json_type_is_coerced_or_refused(server: Server, element: object) -> None:
    """An element of another JSON type is read as the same number, or gets a client error."""
    model = server.load(identity("INT32"))

    reply = server.http.send(sample_request(model).altered("x", payload=[element, 2, 3, 4, 5, 6]))

    if reply.status.ok:
        assert_tensor_equal(reply, "y", model.sample["x"])
    else:
        assert_refused_unharmed(reply, server.http, model)


@rule("protocol.string-count", source=f"{REST}#tensor-data; {CLIENT_ERRORS}")
@over_every_transport
@cases("count", _WRONG_COUNTS)
def test_wrong_string_count_is_refused(server: Server, client: Client, count: int) -> None:
    """A number of strings that does not fill the shape gets a client error."""
    model = server.load(identity("BYTES"))

    reply = client.send(sample_request(model).altered("x", values=bytes_tensor([b"ab"] * count)))

    assert_refused_unharmed(reply, client, model)


@rule("protocol.binary-length", source=f"{_BINARY}; {CLIENT_ERRORS}", needs=("http-binary",))
@cases("length", _WRONG_LENGTHS)
def test_wrong_binary_length_is_refused(server: Server, length: int) -> None:
    """Binary data that does not fill the shape gets a client error."""
    model, client = server.load(identity("INT32")), server.client("http-binary")

    reply = client.send(sample_request(model).altered("x", payload=b"\x01" * length))

    assert_refused_unharmed(reply, client, model)


@rule("protocol.binary-header-length", source=f"{_BINARY}; {CLIENT_ERRORS}", needs=("http-binary",))
@cases("header", {"past-the-body": "100000", "negative": "-1", "not-a-number": "abc"})
def test_wrong_header_length_is_refused(server: Server, header: str) -> None:
    """A length for the JSON part that cannot be right gets a client error."""
    model = server.load(ADD_SUB)
    body, headers = encode_request(GOOD, binary=True)

    path = f"{model_path(model)}/infer"
    response = server.http.exchange("POST", path, body, headers | {HEADER_LENGTH: header})

    assert_refused_unharmed(response.status, server.http, model)


@rule("protocol.grpc-raw-length", source=f"{GRPC}#tensor-data; {CLIENT_ERRORS}")
@cases("length", _WRONG_LENGTHS)
def test_wrong_raw_length_is_refused(server: Server, length: int) -> None:
    """Raw contents that are too short or too long for the shape get a client error."""
    model = server.load(identity("INT32"))

    reply = server.grpc.send(sample_request(model).altered("x", payload=b"\x01" * length))

    assert_refused_unharmed(reply, server.grpc, model)


@rule("protocol.grpc-raw-entries", source=f"{GRPC}#tensor-data; {CLIENT_ERRORS}")
def test_missing_raw_entry_is_refused(server: Server) -> None:
    """A request with fewer raw entries than inputs gets a client error."""
    model = server.load(ADD_SUB)
    message = server.grpc.encode(GOOD)
    del message.raw_input_contents[-1]

    status, _ = server.grpc.call("ModelInfer", message)

    assert_refused_unharmed(status, server.grpc, model)


@rule("protocol.grpc-typed-contents", source=f"{GRPC}#tensor-data; {CLIENT_ERRORS}")
@over("grpc-typed")
@cases(
    "values",
    {
        **{case: np.ones(count, np.int32) for case, count in _WRONG_COUNTS.items()},
        "wrong-field": np.ones(6, np.float32),
    },
)
def test_wrong_typed_contents_are_refused(server: Server, client: Client, values: Any) -> None:
    """Typed contents must fill the shape, in the field of their datatype, or get a client error."""
    model = server.load(identity("INT32"))

    reply = client.send(sample_request(model).altered("x", values=values))

    assert_refused_unharmed(reply, client, model)


@rule("protocol.grpc-raw-or-typed", source=f"{GRPC}#tensor-data; {CLIENT_ERRORS}")
@cases("keep_raw", {"both-for-one-input": 2, "one-input-each": 1})
def test_raw_and_typed_together_are_refused(server: Server, keep_raw: int) -> None:
    """A request with both raw and typed contents gets a client error."""
    model = server.load(ADD_SUB)
    message = server.grpc.encode(GOOD)
    message.inputs[1].contents.int_contents.extend(range(8))
    del message.raw_input_contents[keep_raw:]

    status, _ = server.grpc.call("ModelInfer", message)

    assert_refused_unharmed(status, server.grpc, model)


@rule("protocol.grpc-fp16-raw-only", source=f"{GRPC}#tensor-data; {CLIENT_ERRORS}")
@cases("datatype", {"FP16": "FP16", "BF16": "BF16"})
def test_typed_16_bit_floats_are_refused(server: Server, datatype: str) -> None:
    """The 16-bit floats have no typed field, so typed contents for them get a client error."""
    if datatype == "BF16":
        server.require("bfloat16")
    model = server.load(identity(datatype))
    as_fp32 = sample_request(model).altered("x", values=model.sample["x"].astype(np.float32))

    reply = server.client("grpc-typed").send(as_fp32)

    # Whether a good BF16 request works is another rule's matter.
    assert_refused_unharmed(reply, server.grpc, server.load(identity("FP16")))
