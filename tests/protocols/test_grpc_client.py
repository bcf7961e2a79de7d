"""The gRPC client against replies that are late, huge, cut off or not what they claim."""

import threading
import time
from dataclasses import replace

import grpc
import pytest
from tritonclient.grpc.service_pb2 import (
    ModelInferResponse,
    ModelStreamInferResponse,
    ServerLiveResponse,
)

from pytest_servecheck.protocols import grpc as grpc_module
from pytest_servecheck.protocols.grpc import GrpcClient
from tests.protocols.scripted import (
    AMPLE_S,
    BRIEF_S,
    REQUEST,
    failure_of,
    grpc_client,
    grpc_server,
    http_reply,
    http_server,
    idle_port,
)

LIMIT = 10_000


def response(id="", size=1):
    output = {"name": "y", "datatype": "UINT8", "shape": [size]}
    return ModelInferResponse(id=id, outputs=[output], raw_output_contents=[b"\x07" * size])


def streamed(id="", size=1, error=""):
    message = ModelStreamInferResponse(error_message=error, infer_response=response(id, size))
    return message.SerializeToString()


def live(_):
    return ServerLiveResponse(live=True).SerializeToString()


def silence(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()
    return b""


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(grpc_module, "MAX_REPLY_BYTES", LIMIT)


def test_silence_ends_at_the_deadline():
    with grpc_client(BRIEF_S, ModelInfer=silence) as client:
        failure = failure_of(client.send, REQUEST)

    assert (failure.symptom, failure.evidence) == ("hang", "ModelInfer m")


def test_port_that_never_shakes_hands_ends_at_the_deadline():
    with idle_port(listening=True) as endpoint:
        assert failure_of(GrpcClient(endpoint, "grpc-raw", BRIEF_S).live).symptom == "hang"


def test_refused_connection_is_no_hang():
    with idle_port(listening=False) as endpoint:
        failure = failure_of(GrpcClient(endpoint, "grpc-raw", AMPLE_S).live)

    assert failure.symptom == "connection lost"


def test_http_port_is_a_lost_connection():
    with http_server(lambda _: [http_reply(b"", 400)]) as endpoint:
        failure = failure_of(GrpcClient(endpoint, "grpc-raw", AMPLE_S).live)

    assert failure.symptom == "connection lost"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("INVALID_ARGUMENT", "client-error"),
        ("NOT_FOUND", "client-error"),
        ("RESOURCE_EXHAUSTED", "client-error"),
        ("INTERNAL", "server-error"),
        ("UNKNOWN", "server-error"),
        ("CANCELLED", "server-error"),
        # From a server that is there, so it is an answer and no lost connection.
        ("UNAVAILABLE", "server-error"),
    ],
)
def test_error_keeps_its_code_and_words(code, kind):
    def refuse(context):
        context.abort(grpc.StatusCode[code], "café")

    with grpc_client(ModelInfer=refuse, ServerLive=live) as client:
        status = client.send(REQUEST).status

    assert (status.code, status.kind, status.message) == (f"gRPC {code}", kind, "café")


@pytest.mark.usefixtures("small_limit")
def test_reply_past_the_limit_is_not_taken_for_a_refusal():
    with grpc_client(ModelInfer=lambda _: response(size=LIMIT).SerializeToString()) as client:
        assert failure_of(client.send, REQUEST).symptom == "reply too large"


def test_reply_past_the_default_limit_of_grpc_is_read():
    size = 5 * 2**20

    with grpc_client(ModelInfer=lambda _: response(size=size).SerializeToString()) as client:
        assert client.send(REQUEST)["y"].shape == (size,)


def refusal_of(size):
    return lambda context: context.abort(grpc.StatusCode.INTERNAL, "x" * size)


def test_long_error_keeps_its_code():
    with grpc_client(ModelInfer=refusal_of(10**5)) as client:
        status = client.send(REQUEST).status

    assert (status.code, len(status.message)) == ("gRPC INTERNAL", 10**5)


def test_metadata_past_the_limit_is_not_taken_for_a_refusal():
    with grpc_client(ModelInfer=refusal_of(grpc_module.MAX_METADATA_BYTES)) as client:
        assert failure_of(client.send, REQUEST).symptom == "reply too large"


def test_bytes_that_are_no_message_are_not_taken_for_a_refusal():
    with grpc_client(ModelInfer=lambda _: b"\xff\xff\xff") as client:
        assert failure_of(client.send, REQUEST).symptom == "malformed reply"


def test_headers_travel_as_metadata():
    seen = {}

    def note(context):
        seen.update(context.invocation_metadata())
        return live(context)

    with grpc_server(ServerLive=note) as plain:
        endpoint = replace(plain, headers={"Authorization": "Bearer abc"})
        assert GrpcClient(endpoint, "grpc-raw", AMPLE_S).live()

    assert seen["authorization"] == "Bearer abc"


def test_stream_joins_responses_and_errors_to_their_requests():
    requests = [replace(REQUEST, id=id) for id in "ab"]
    sent = [streamed("b"), streamed("a", error="it failed"), streamed("b", size=2)]

    with grpc_client(ModelStreamInfer=lambda _: iter(sent)) as client:
        replies = client.stream(requests)

    assert [(each.request.id, each.status.message) for each in replies] == [
        ("b", ""),
        ("a", "it failed"),
        ("b", ""),
    ]
    assert [each["y"].tolist() for each in replies if each.status.ok] == [[7], [7, 7]]


def test_stream_that_breaks_off_ends_in_an_error():
    def break_off(context):
        yield streamed()
        context.abort(grpc.StatusCode.INTERNAL, "gone")

    with grpc_client(ModelStreamInfer=break_off) as client:
        assert [each.status.code for each in client.stream([REQUEST])] == [
            "gRPC OK",
            "gRPC INTERNAL",
        ]


def test_stream_that_stays_open_after_its_last_response_is_left(monkeypatch):
    monkeypatch.setattr(grpc_module, "_STREAM_GRACE_S", 0.01)

    def linger(context):
        yield streamed()
        yield silence(context)

    with grpc_client(ModelStreamInfer=linger) as client:
        assert [each.status.ok for each in client.stream([REQUEST], expected=1)] == [True]
    with grpc_client(BRIEF_S, ModelStreamInfer=linger) as client:
        assert failure_of(lambda: client.stream([REQUEST], expected=2)).symptom == "hang"


def test_stream_that_stays_open_after_its_final_mark_is_left(monkeypatch):
    monkeypatch.setattr(grpc_module, "_STREAM_GRACE_S", 0.01)
    final = ModelStreamInferResponse(infer_response=response())
    final.infer_response.parameters["triton_final_response"].bool_param = True

    def linger(context):
        yield final.SerializeToString()
        yield silence(context)

    with grpc_client(ModelStreamInfer=linger) as client:
        assert [each.final for each in client.stream([REQUEST])] == [True]


@pytest.mark.usefixtures("small_limit")
@pytest.mark.parametrize(
    ("message", "symptom"),
    [
        (b"\xff\xff\xff", "malformed reply"),
        (streamed().replace(b"UINT8", b"INT64"), "malformed reply"),
        (streamed(size=LIMIT), "reply too large"),
    ],
    ids=["no-message", "too-few-bytes", "huge"],
)
def test_one_bad_response_fails_its_stream(message, symptom):
    with grpc_client(ModelStreamInfer=lambda _: iter([streamed(), message])) as client:
        assert failure_of(client.stream, [REQUEST]).symptom == symptom


def test_endless_stream_ends_at_the_deadline():
    def trickle(context):
        while context.is_active():
            yield streamed()
            time.sleep(BRIEF_S / 20)

    with grpc_client(BRIEF_S, ModelStreamInfer=trickle) as client:
        failure = failure_of(client.stream, [REQUEST])

    assert failure.symptom == "hang"
    assert "still open after" in failure.evidence


@pytest.mark.usefixtures("small_limit")
@pytest.mark.parametrize("message", [streamed(size=LIMIT // 4), b""], ids=["tensors", "empty"])
def test_flood_on_a_stream_ends_at_the_limit(message):
    with grpc_client(ModelStreamInfer=lambda _: iter(lambda: message, None)) as client:
        assert failure_of(client.stream, [REQUEST]).symptom == "reply too large"
