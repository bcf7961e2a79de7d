"""Tensors survive each encoding, and a reply that breaks the protocol is refused."""

import json
from enum import IntEnum

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from tritonclient.grpc.service_pb2 import ModelInferResponse

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import DTYPES, bytes_tensor, datatype_of, to_raw
from pytest_servecheck.protocols import grpc_codec, http_codec
from pytest_servecheck.protocols.client import TRANSPORTS, can_carry
from pytest_servecheck.protocols.http_codec import HEADER_LENGTH
from pytest_servecheck.protocols.messages import Request, Status

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
OK = Status("gRPC OK", "ok", "ModelInfer m")
TEXT = st.lists(st.sampled_from('a "\\\n\0é€😀'), max_size=4).map("".join)
X = {"x": np.array([1, 2], dtype=np.int32)}


@st.composite
def tensors(draw, transport):
    datatype = draw(st.sampled_from([each for each in DTYPES if can_carry(transport, each)]))
    shape = draw(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3))
    count, dtype = int(np.prod(shape)), DTYPES[datatype]
    if datatype in ("BYTES", "BOOL"):
        text = TEXT.map(str.encode)
        strings = text if transport == "http-json" else st.binary(max_size=4)
        element = st.booleans() if datatype == "BOOL" else strings
        items = draw(st.lists(element, min_size=count, max_size=count))
        flat = np.array(items, bool) if datatype == "BOOL" else bytes_tensor(items)
    else:
        size = count * dtype.itemsize
        flat = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), dtype).copy()
        if datatype in ("FP32", "FP64"):
            # Only raw bytes keep the sign and payload of a NaN.
            flat[np.isnan(flat)] = np.nan
    # Transposed, it is no longer row-major in memory.
    return flat.reshape(shape).T


def echoed(request, transport):
    """The inputs as encoded, and decoded again as the outputs of a reply."""
    if transport.startswith("grpc"):
        sent = grpc_codec.encode_request(request, raw=transport == "grpc-raw")
        reply = ModelInferResponse(raw_output_contents=sent.raw_input_contents)
        for entry in sent.inputs:
            reply.outputs.add().ParseFromString(entry.SerializeToString())
        return grpc_codec.decode_reply(request, OK, reply).outputs
    body, headers = http_codec.encode_request(request, binary=transport == "http-binary")
    length = str(int(headers[HEADER_LENGTH]) + 1) if HEADER_LENGTH in headers else None
    return http_codec.decode_reply(body.replace(b'"inputs"', b'"outputs"', 1), length)[1]


def described(arrays):
    return {name: (datatype_of(each), each.shape, to_raw(each)) for name, each in arrays.items()}


@pytest.mark.parametrize("transport", TRANSPORTS)
@seeded
@given(data=st.data())
def test_tensors_survive_bit_for_bit(transport, data):
    inputs = data.draw(st.dictionaries(TEXT, tensors(transport), max_size=3))

    assert described(echoed(Request.of("m", inputs), transport)) == described(inputs)


@seeded
@given(array=tensors("http-binary"), cut=st.integers(min_value=1), extra=st.binary(min_size=1))
def test_binary_reply_of_another_length_is_refused(array, cut, extra):
    body, headers = http_codec.encode_request(Request.of("m", {"y": array}), binary=True)
    body, length = body.replace(b'"inputs"', b'"outputs"', 1), int(headers[HEADER_LENGTH]) + 1

    for changed in (body[: -1 - cut % len(body)], body + extra):
        with pytest.raises(ValueError, match=r"has \d+|left over"):
            http_codec.decode_reply(changed, str(length))


def output(**changes):
    return {"name": "y", "datatype": "INT8", "shape": [2], "data": [1, 2]} | changes


def binary_output(size, **changes):
    return output(parameters={"binary_data_size": size}, **changes)


@pytest.mark.parametrize(
    ("outputs", "blob", "says"),
    [
        (None, b"", "'outputs' is missing"),
        ([7], b"", "'name' is missing"),
        ([output(), output()], b"", "comes twice"),
        ([output(datatype="INT7")], b"", "datatype 'INT7'"),
        ([output(shape=[2.0])], b"", "shape"),
        ([output(shape=[True, 2])], b"", "shape"),
        ([output(shape=[-1])], b"", "do not fill"),
        ([output(shape=[-1, -2])], b"", "do not fill"),
        ([output(shape=[2**40, 2**40])], b"", "do not fill"),
        ([output(shape=[2**62] * 65)], b"", "65 axes"),
        ([output(data=[1])], b"", "do not fill"),
        ([output(data=[1, 300])], b"", "300 is no INT8"),
        ([output(data=[1, 1.5])], b"", "1.5 is no INT8"),
        ([output(data=[1, float("nan")])], b"", "nan is no INT8"),
        ([output(data=[1, True])], b"", "True is no INT8"),
        ([output(data=[1, "2"])], b"", "'2' is no INT8"),
        ([output(datatype="FP32", data=[1, None])], b"", "None is no FP32"),
        ([output(datatype="BOOL")], b"", "1 is no BOOL"),
        ([output(datatype="BYTES")], b"", "1 is no BYTES"),
        ([binary_output(3)], b"ab", "claims 3 bytes"),
        ([binary_output(-1)], b"ab", "claims -1 bytes"),
        ([binary_output(True, shape=[1])], b"a", "is no int"),
        ([binary_output(3, datatype="INT16")], b"abc", "multiple"),
        ([binary_output(5, datatype="BYTES", shape=[1])], b"\xff\xff\xff\xffa", "cut off"),
    ],
)
def test_http_reply_that_breaks_the_protocol_is_refused(outputs, blob, says):
    text = json.dumps({"outputs": outputs}).encode()

    with pytest.raises(ValueError, match=says):
        http_codec.decode_reply(text + blob, str(len(text)))


@pytest.mark.parametrize("length", ["-2", "99"])
def test_header_length_outside_the_reply_is_refused(length):
    with pytest.raises(ValueError, match=HEADER_LENGTH):
        http_codec.decode_reply(b'{"outputs": []}', length)


def test_nested_json_data_is_row_major():
    text = json.dumps({"outputs": [output(shape=[2, 2], data=[[1, 2], [3, 4]])]}).encode()

    assert http_codec.decode_reply(text, None)[1]["y"].tolist() == [[1, 2], [3, 4]]


def entry(**changes):
    return {"name": "y", "datatype": "INT8", "shape": [2]} | changes


@pytest.mark.parametrize(
    ("outputs", "blobs", "says"),
    [
        ([entry()], [], "do not fill"),
        ([entry()], [b"a"], "do not fill"),
        ([entry(shape=[-1])], [b"ab"], "do not fill"),
        ([entry(shape=[2**62, 2**62])], [b"ab"], "do not fill"),
        ([entry(shape=[2**62] * 65)], [b"ab"], "65 axes"),
        ([entry()], [b"ab", b"cd"], "1 outputs have 2 raw entries"),
        ([], [b"ab"], "0 outputs have 1 raw entries"),
        ([entry(), entry()], [b"ab", b"cd"], "comes twice"),
        ([entry(datatype="INT7")], [b"ab"], "cannot have the datatype"),
        ([entry(datatype="FP16", contents={"fp32_contents": [1, 2]})], [], "cannot have"),
        ([entry(contents={"int_contents": [1, 2]})], [b"ab"], "typed contents in a raw reply"),
        ([entry(contents={"int_contents": [1, 300]})], [], "300 is no INT8"),
        ([entry(contents={"int64_contents": [1, 2]})], [], "do not fill"),
    ],
)
def test_grpc_reply_that_breaks_the_protocol_is_refused(outputs, blobs, says):
    message = ModelInferResponse(outputs=outputs, raw_output_contents=blobs)

    with pytest.raises(CheckFailed, match=says) as caught:
        grpc_codec.decode_reply(Request.of("m", X), OK, message)

    assert caught.value.symptom == "malformed reply"


class Priority(IntEnum):
    HIGH = 1


@pytest.mark.parametrize(
    ("given_value", "field", "sent"),
    [
        (True, "bool_param", True),
        (-(2**63), "int64_param", -(2**63)),
        (2**64 - 1, "uint64_param", 2**64 - 1),
        (0.5, "double_param", 0.5),
        ("é", "string_param", "é"),
        (np.int64(7), "int64_param", 7),
        (np.True_, "bool_param", True),
        (Priority.HIGH, "int64_param", 1),
    ],
)
def test_parameter_keeps_its_type(given_value, field, sent):
    request = Request.of("m", X, parameters={"p": given_value})

    over_grpc = grpc_codec.encode_request(request, raw=True).parameters["p"]
    over_http = json.loads(http_codec.encode_request(request, binary=False)[0])["parameters"]["p"]

    assert (over_grpc.WhichOneof("parameter_choice"), getattr(over_grpc, field)) == (field, sent)
    assert (type(over_http), over_http) == (type(sent), sent)


def test_parameter_of_another_type_is_named():
    with pytest.raises(TypeError, match="'p' is a list"):
        Request.of("m", X, parameters={"p": [1]})


def test_half_floats_name_the_transport_that_carries_them():
    with pytest.raises(ValueError, match="grpc-raw"):
        grpc_codec.encode_request(Request.of("m", {"x": np.ones(1, np.float16)}), raw=False)
