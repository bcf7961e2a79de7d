"""The client reads what the API allows, and calls anything else a malformed reply."""

import json
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.protocols.text.client import TextClient
from pytest_servecheck.protocols.text.events import EventReader


def answering(content, call, body):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        with closing(
            TextClient(Endpoint("127.0.0.1", server.server_port), "http-json", 5)
        ) as client:
            return getattr(client, call)(body)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_events_may_be_cut_anywhere(end):
    lines = [
        b": ping",
        b"",
        b"event: x",
        b"data:a",
        b"data:  b",
        b"",
        b"data: c",
        b"",
        b"data: cut",
    ]
    whole = end.join(lines)

    for cut in range(len(whole)):
        reader = EventReader()
        assert reader.feed(whole[:cut]) + reader.feed(whole[cut:]) == [b"a\n b", b"c"]


@pytest.mark.parametrize(
    ("path", "base"), [("", "/v1"), ("/v1", "/v1"), ("/llm/v1", "/llm/v1"), ("/ai", "/ai")]
)
def test_the_base_of_a_url(path, base):
    client = TextClient(Endpoint("::1", 80, path), "http-json", 1)

    assert client.base_url == f"http://[::1]:80{base}"


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"choices": [{"message": {"content": "\xff"}}]}',
        [],
        {},
        {"choices": []},
        {"choices": ["a"]},
        {"choices": [{"message": {"content": 5}}]},
        {"choices": [{"message": {"tool_calls": [{"function": {"arguments": {"a": 1}}}]}}]},
        {"choices": [{"text": "a", "logprobs": {"content": [{"token": "a"}]}}]},
    ],
)
def test_a_malformed_completion(content):
    with pytest.raises(CheckFailed, match="malformed"):
        answering(content, "complete", {})


@pytest.mark.parametrize(
    "data",
    [
        [{"index": 1, "embedding": [1]}],
        [{"index": 0, "embedding": [[1], [2]]}],
        [{"index": 0, "embedding": "not base64"}],
        [{"index": 0, "embedding": []}],
        [{"embedding": [1]}],
    ],
)
def test_a_malformed_embedding(data):
    with pytest.raises(CheckFailed, match="malformed"):
        answering({"data": data}, "embed", {})


def test_embeddings_are_put_in_the_order_of_their_indexes():
    data = [{"index": 1, "embedding": "AACAPw=="}, {"index": 0, "embedding": [2]}]

    assert [*map(list, answering({"data": data}, "embed", {}).vectors)] == [[2], [1]]


def test_an_error_within_a_stream_is_no_answer():
    content = b'data: {"choices": [{"delta": {"content": "a"}}]}\n\ndata: {"error": "boom"}\n\n'

    answer = answering(content, "complete", {"stream": True})

    assert (answer.status.ok, answer.status.message, answer.text) == (False, "boom", "a")
    assert answer.first_token_s > 0
