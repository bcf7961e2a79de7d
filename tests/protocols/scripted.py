"""Loopback servers that answer as a test tells them to, however wrongly."""

import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import takewhile

import grpc
import numpy as np
import pytest

from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.protocols.grpc import GrpcClient
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import Request

LOOPBACK = "127.0.0.1"
REQUEST = Request.of("m", {"x": np.array([1, 2], dtype=np.int32)})
# For a call that is meant to end by itself, and for one that only its deadline ends.
AMPLE_S = 60
BRIEF_S = 0.2


def failure_of(call, *arguments):
    with pytest.raises(CheckFailed) as caught:
        call(*arguments)
    return caught.value


def http_reply(body=b"", status=200, **headers):
    fields = {"Content_Length": len(body), **headers}
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in fields.items() if value != ""]
    return "\r\n".join([f"HTTP/1.1 {status} Scripted", *lines, "", ""]).encode() + body


@contextmanager
def http_server(script, tls=None):
    """`script(request)` yields the bytes to send; then the connection ends. Gives the endpoint."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                head = b"".join(takewhile(bytes.strip, self.rfile))
                length = head.lower().partition(b"content-length:")[2].split()[:1]
                for piece in script(head + self.rfile.read(int(*length))):
                    self.wfile.write(piece)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as server:
        server.daemon_threads = True
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield Endpoint(*server.server_address)
        finally:
            server.shutdown()


@contextmanager
def http_client(script, timeout_s=AMPLE_S):
    with (
        http_server(script) as endpoint,
        closing(HttpClient(endpoint, "http-binary", timeout_s)) as client,
    ):
        yield client


@contextmanager
def grpc_server(name="inference.GRPCInferenceService", /, **methods):
    """Each method takes the context, and returns bytes; `ModelStreamInfer` yields them."""

    def handler(call, method):
        shape = "stream_stream" if call == "ModelStreamInfer" else "unary_unary"
        return getattr(grpc, f"{shape}_rpc_method_handler")(lambda _, context: method(context))

    handlers = {call: handler(call, method) for call, method in methods.items()}
    service = grpc.method_handlers_generic_handler(name, handlers)
    server = grpc.server(ThreadPoolExecutor(4), [service], options=[("grpc.so_reuseport", 0)])
    port = server.add_insecure_port(f"{LOOPBACK}:0")
    server.start()
    try:
        yield Endpoint(LOOPBACK, port)
    finally:
        server.stop(None).wait()


@contextmanager
def grpc_client(timeout_s=AMPLE_S, **methods):
    with (
        grpc_server(**methods) as endpoint,
        closing(GrpcClient(endpoint, "grpc-raw", timeout_s)) as client,
    ):
        yield client


@contextmanager
def idle_port(*, listening):
    """A port of ours where nothing answers: it refuses a connection, or takes it and is silent."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        if listening:
            held.listen()
        yield Endpoint(*held.getsockname())
