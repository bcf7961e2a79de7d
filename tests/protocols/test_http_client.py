"""The HTTP client against replies that are late, huge, cut off or not what they claim."""

import gzip
import json
import ssl
import threading
import time
from contextlib import closing
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest
import trustme

from pytest_servecheck.protocols import http
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import NoReply, Request
from tests.protocols.scripted import (
    AMPLE_S,
    BRIEF_S,
    LOOPBACK,
    REQUEST,
    failure_of,
    http_client,
    http_reply,
    http_server,
    idle_port,
)
from tests.sending import send_together

BODY = b'{"outputs": [{"name": "y", "datatype": "INT32", "shape": [1], "data": [7]}]}'
GOOD = http_reply(BODY)
CHUNKED = http_reply(Content_Length="", Transfer_Encoding="chunked")
UNTIL_CLOSED = http_reply(Content_Length="")


def trickle(start, piece):
    """Each piece comes well within the deadline, and there is no last one."""

    def script(_):
        yield start
        while True:
            time.sleep(BRIEF_S / 20)
            yield piece

    return script


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(trickle(b"", b""), id="silence"),
        pytest.param(trickle(b"HTTP/1.1 200 ", b"O"), id="status-line"),
        pytest.param(trickle(b"HTTP/1.1 200 OK\r\nServer: ", b"a"), id="header"),
        pytest.param(trickle(b"", b"HTTP/1.1 100 Continue\r\n\r\n"), id="continue"),
        pytest.param(trickle(http_reply(Content_Length=10**6), b" "), id="body"),
        pytest.param(trickle(CHUNKED, b"1\r\n \r\n"), id="chunks"),
        pytest.param(trickle(CHUNKED, b"0"), id="chunk-size"),
        pytest.param(trickle(UNTIL_CLOSED, b" "), id="no-length"),
    ],
)
def test_endless_reply_ends_at_the_deadline(script):
    with http_client(script, BRIEF_S) as client:
        failure = failure_of(client.send, REQUEST)

    assert isinstance(failure, NoReply)
    assert (failure.symptom, failure.evidence) == ("hang", "POST /v2/models/m/infer")


def test_server_that_never_reads_ends_at_the_deadline():
    larger_than_any_buffer = Request.of("m", {"x": np.zeros(2**25, np.uint8)})

    with idle_port(listening=True) as endpoint:
        client = HttpClient(endpoint, "http-binary", AMPLE_S)
        assert failure_of(client.send, larger_than_any_buffer, BRIEF_S).symptom == "hang"


def test_late_reply_does_not_answer_the_next_request():
    gave_up = threading.Event()

    def script(request):
        if b"/models/m/" in request:
            gave_up.wait()
            yield http_reply(BODY.replace(b"7", b"0"))
        yield GOOD

    with http_client(script) as client:
        failure_of(client.send, REQUEST, BRIEF_S)
        gave_up.set()

        assert client.send(replace(REQUEST, model="next"))["y"].tolist() == [7]


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(b"", id="nothing"),
        pytest.param(GOOD[:-1], id="body"),
        pytest.param(http_reply(BODY, Content_Length=len(BODY) + 1), id="whole-json"),
        pytest.param(CHUNKED + b"%x\r\n%s\r\n" % (len(BODY), BODY), id="last-chunk"),
        pytest.param(b"\x00\x00\x12\x04 not HTTP\r\n\r\n", id="other-protocol"),
    ],
)
def test_cut_off_reply_is_a_lost_connection_and_is_not_retried(sent):
    received = []

    with http_client(lambda request: received.append(request) or [sent]) as client:
        assert failure_of(client.send, REQUEST).symptom == "connection lost"

    assert len(received) == 1


def test_refused_connection_is_no_hang():
    with idle_port(listening=False) as endpoint:
        failure = failure_of(HttpClient(endpoint, "http-json", AMPLE_S).live)

    assert failure.symptom == "connection lost"
    assert "refused" in failure.evidence


def test_announced_size_past_the_limit_is_refused_unread():
    with http_client(trickle(http_reply(Content_Length=2**30 + 1), b"")) as client:
        assert failure_of(client.send, REQUEST).symptom == "reply too large"


@pytest.mark.parametrize(
    ("start", "piece"), [(UNTIL_CLOSED, b" " * 256), (CHUNKED, b"100\r\n" + b" " * 256 + b"\r\n")]
)
def test_flood_ends_at_the_limit(monkeypatch, start, piece):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 10_000)

    with http_client(lambda _: chain([start], repeat(piece))) as client:
        assert failure_of(client.send, REQUEST).symptom == "reply too large"


@pytest.mark.parametrize(
    ("start", "piece"), [(b"Server: ", b"a" * 1024), (b"", b"A: b\r\n")], ids=["long", "many"]
)
def test_flood_of_headers_ends_at_the_limit(start, piece):
    with http_client(lambda _: chain([b"HTTP/1.1 200 OK\r\n", start], repeat(piece))) as client:
        failure = failure_of(client.send, REQUEST)

    assert (failure.symptom, "100 headers" in failure.observed) == ("reply too large", True)


def test_reply_of_just_the_limit_is_read(monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", len(BODY))

    with http_client(lambda _: [GOOD]) as client:
        assert client.send(REQUEST)["y"].tolist() == [7]


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(http_reply(b"<html>Sign in</html>"), id="html"),
        pytest.param(http_reply(gzip.compress(BODY), Content_Encoding="gzip"), id="unasked-gzip"),
        pytest.param(http_reply(b"[" * 10**5), id="deep"),
        pytest.param(http_reply(BODY.replace(b"[7]", b"[" * 900 + b"]" * 900)), id="deep-data"),
        pytest.param(
            http_reply(BODY.replace(b"INT32", b"FP32").replace(b"7", b"7" * 400)), id="overflow"
        ),
        pytest.param(http_reply(BODY, Inference_Header_Content_Length="many"), id="header"),
        pytest.param(http_reply(BODY, Inference_Header_Content_Length=9), id="short-header"),
        pytest.param(http_reply(BODY, Inference_Header_Content_Length=999), id="long-header"),
        pytest.param(http_reply(BODY.replace(b"[1]", b"[%d]" % 2**62)), id="huge-shape"),
        pytest.param(http_reply(BODY.replace(b"7", b'"%s"' % (b"7" * 10**6))), id="huge-value"),
    ],
)
def test_success_that_is_no_answer_is_malformed(sent):
    with http_client(lambda _: [sent]) as client:
        failure = failure_of(client.send, REQUEST)

    assert (failure.symptom, len(failure.observed) < 1000) == ("malformed reply", True)


@pytest.mark.parametrize(
    ("code", "body", "kind", "message"),
    [
        (400, b'{"error": "caf\xc3\xa9"}', "client-error", "café"),
        (499, b'{"error": 5}', "client-error", '{"error": 5}'),
        (500, b"\xff trace", "server-error", "\ufffd trace"),
        (502, b"x" * 10**5, "server-error", "x" * 4096),
        (204, b"", "server-error", ""),
    ],
    ids=["json", "no-string", "not-utf8", "long", "no-content"],
)
def test_error_keeps_its_code_and_words(code, body, kind, message):
    with http_client(lambda _: [http_reply(body, code)]) as client:
        status = client.send(REQUEST).status

    assert (status.code, status.kind, status.message) == (f"HTTP {code}", kind, message)


def test_connection_is_not_used_again_after_a_server_error():
    asked_again = threading.Event()

    def script(request):
        if b"/models/m/" in request:
            # The connection stays open, and nothing more is read from it.
            yield http_reply(b"uncaught", 500)
            asked_again.wait(AMPLE_S)
        else:
            asked_again.set()
            yield GOOD

    with http_client(script) as client:
        assert client.send(REQUEST).status.message == "uncaught"
        assert client.send(replace(REQUEST, model="next"))["y"].tolist() == [7]


def test_redirect_is_not_followed():
    with (
        http_server(lambda _: [GOOD]) as other,
        http_client(
            lambda _: [http_reply(b"", 307, Location=f"http://{other.address}/")]
        ) as client,
    ):
        assert client.send(REQUEST).status.code == "HTTP 307"


def test_request_has_the_base_path_the_headers_and_a_quoted_name():
    with http_server(lambda request: [http_reply(json.dumps(request.decode()).encode())]) as plain:
        endpoint = replace(plain, base_path="/edge", headers={"Authorization": "Bearer abc"})
        sent = HttpClient(endpoint, "http-json", AMPLE_S).model_metadata("a b/é?", "1").body

    assert sent.startswith("GET /edge/v2/models/a%20b%2F%C3%A9%3F/versions/1 HTTP/1.1\r\n")
    assert "Authorization: Bearer abc\r\n" in sent


def test_tls_has_the_same_deadline_and_checks_the_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(LOOPBACK).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    endless = trickle(b"HTTP/1.1 200 ", b"O")

    with http_server(lambda sent: endless(sent) if b"live" in sent else [GOOD], context) as plain:
        untrusting = replace(plain, tls=True)
        trusting = replace(untrusting, ca_file=tmp_path / "ca.pem")
        with closing(HttpClient(trusting, "http-json", AMPLE_S)) as client:
            assert client.send(REQUEST)["y"].tolist() == [7]
        assert failure_of(HttpClient(trusting, "http-json", BRIEF_S).live).symptom == "hang"
        refusal = failure_of(HttpClient(untrusting, "http-json", AMPLE_S).live)

    assert "CERTIFICATE_VERIFY_FAILED" in refusal.evidence


def test_requests_sent_together_are_open_at_once_and_keep_their_order():
    count = 5
    all_open = threading.Barrier(count, timeout=AMPLE_S)

    def script(request):
        all_open.wait()
        yield http_reply(BODY.replace(b"7", request.split(b"/")[3]))

    with http_client(script) as client:
        replies = send_together(client, [replace(REQUEST, model=str(n)) for n in range(count)])

    assert [reply["y"].item() for reply in replies] == list(range(count))
