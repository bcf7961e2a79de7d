"""An inner run's plugin: `-p tests.servers.text.planting` puts a faulty proxy before each server.

Each fault of `faults.py` is active during its own check only.
"""

import http.client
import json
import re
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_servecheck.harness.server import Server
from pytest_servecheck.plugin.state import CHECK


@dataclass
class Reply:
    status: int
    media_type: str
    text: str

    def replace(self, old, new):
        return replace(self, text=self.text.replace(old, new))

    def edit(self, change):
        """`change` alters the document, or each event of a stream, in place."""

        def edited(match):
            document = json.loads(match[0])
            change(document)
            return json.dumps(document)

        whole = r"(?m)(?<=^data: )\{.*" if "stream" in self.media_type else r"(?s).+"
        return replace(self, text=re.sub(whole, edited, self.text))


@dataclass
class Call:
    path: str
    body: dict | None
    upstream: object
    # Kept from call to call within one check.
    memory: dict = field(default_factory=dict)

    def forward(self, *without, **changes):
        body = self.body and {k: v for k, v in {**self.body, **changes}.items() if k not in without}
        link = http.client.HTTPConnection(self.upstream.host, self.upstream.port, timeout=60)
        with closing(link):
            content = json.dumps(body).encode() if body else None
            headers = {"Content-Type": "application/json"}
            link.request("POST" if body else "GET", self.path, content, headers)
            got = link.getresponse()
            return Reply(got.status, got.headers.get("Content-Type", ""), got.read().decode())


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128
    # The running check's fault, and its memory.
    planted = None

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        fault, memory = Proxy.planted or (None, {})
        call = Call(self.path, body, self.server.upstream, memory)
        is_hit = fault and bool(body) != getattr(fault, "on_listing", False)
        reply = fault(call) if is_hit else call.forward()
        content = reply.text.encode()
        # A check may hang up.
        with suppress(OSError):
            self.send_response_only(reply.status)
            self.send_header("Content-Type", reply.media_type)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST


def pytest_configure(config):
    real = Server.__init__

    def connect(server, *arguments, **named):
        # After the server's control has its client, which loads models with no proxy between.
        real(server, *arguments, **named)
        upstream = server.endpoints["http"]
        server.endpoints = {"http": replace(upstream, port=Proxy(upstream).server_port)}

    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(Server, "__init__", connect)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    from tests.servers.text.faults import FAULTS

    _, fault = FAULTS[item.stash[CHECK].target.server][item.stash[CHECK].selector]
    Proxy.planted = fault, {}
    try:
        yield
    finally:
        Proxy.planted = None
