"""Both clients against replies that are late, huge or not what they claim."""

import json
from contextlib import closing

import pytest

from pytest_servecheck.protocols import grpc as grpc_module
from pytest_servecheck.protocols.tfserving.grpc import PredictClient
from pytest_servecheck.protocols.tfserving.rest import RestClient
from tests.protocols.scripted import (
    AMPLE_S,
    BRIEF_S,
    REQUEST,
    failure_of,
    grpc_server,
    http_reply,
    http_server,
)
from tests.protocols.test_grpc_client import silence
from tests.protocols.test_http_client import CHUNKED, trickle

ANSWER = http_reply(b'{"outputs": [7]}')


def metadata(size=1):
    output = {"dtype": "DT_INT32", "tensor_shape": {"dim": [{"size": size}]}}
    signatures = {"signature_def": {"serving_default": {"outputs": {"y": output}}}}
    return http_reply(json.dumps({"metadata": {"signature_def": signatures}}).encode())


def over_rest(answer, described, timeout_s=AMPLE_S):
    def script(request):
        reply = described if b"/metadata" in request else answer
        return reply(request) if callable(reply) else [reply.replace(b"\r\n", closes, 1)]

    closes = b"\r\nConnection: close\r\n"
    with (
        http_server(script) as endpoint,
        closing(RestClient(endpoint, "http-json", timeout_s)) as client,
    ):
        return client.send(REQUEST)


def test_a_sound_rest_reply_is_read():
    assert over_rest(ANSWER, metadata())["y"].tolist() == [7]


@pytest.mark.parametrize(
    ("answer", "described", "symptom"),
    [
        pytest.param(trickle(CHUNKED, b"1\r\n \r\n"), metadata(), "hang", id="endless"),
        pytest.param(ANSWER, trickle(CHUNKED, b"1\r\n \r\n"), "hang", id="endless-metadata"),
        pytest.param(http_reply(Content_Length=2**31), metadata(), "reply too large", id="huge"),
        pytest.param(http_reply(b"[" * 10**5), metadata(), "malformed reply", id="deep"),
        pytest.param(ANSWER, http_reply(b"[" * 10**5), "malformed reply", id="deep-metadata"),
        pytest.param(ANSWER, metadata(float("inf")), "malformed reply", id="endless-axis"),
        pytest.param(
            http_reply(b'{"outputs": %s7%s}' % (b"[" * 65, b"]" * 65)),
            metadata(),
            "malformed reply",
            id="many-axes",
        ),
    ],
)
def test_a_bad_rest_reply_is_refused(answer, described, symptom):
    timeout_s = BRIEF_S if symptom == "hang" else AMPLE_S

    assert failure_of(over_rest, answer, described, timeout_s).symptom == symptom


def grpc_failure(predict, timeout_s=AMPLE_S):
    pytest.importorskip("tensorflow_serving")
    with (
        grpc_server("tensorflow.serving.PredictionService", Predict=predict) as endpoint,
        closing(PredictClient(endpoint, "grpc-raw", timeout_s)) as client,
    ):
        return failure_of(client.send, REQUEST)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("dtype", "shape", "content", "says"),
    [
        ("DT_INT32", [2], b"1234", "do not fill"),
        ("DT_INT32", [2**62, 2**62], b"1234", "do not fill"),
        ("DT_STRING", [2**62] * 65, b"\x01a", "65 axes"),
        ("DT_STRING", [2**62], b"\x01a", "are cut off"),
        ("DT_STRING", [1], b"\x05a", "do not have their lengths"),
        ("DT_STRING", [1], b"\xff" * 100, "more than 64 bits"),
        ("DT_UINT8", [10_000], bytes(10_000), "longer than the limit"),
    ],
    ids=["short", "huge-shape", "many-axes", "few-strings", "short-string", "long-length", "huge"],
)
def test_a_bad_grpc_reply_is_refused(monkeypatch, dtype, shape, content, says):
    monkeypatch.setattr(grpc_module, "MAX_REPLY_BYTES", 10_000)
    axes = {"dim": [{"size": size} for size in shape]}
    tensor = {"dtype": dtype, "tensor_shape": axes, "tensor_content": content}
    reply = pytest.importorskip("tensorflow_serving.apis.predict_pb2").PredictResponse(
        outputs={"y": tensor}
    )

    assert says in grpc_failure(lambda _: reply.SerializeToString()).observed


@pytest.mark.frameworks
def test_grpc_silence_and_bytes_that_are_no_message_are_refused():
    assert grpc_failure(silence, BRIEF_S).symptom == "hang"
    assert grpc_failure(lambda _: b"\xff\xff\xff").symptom == "malformed reply"
