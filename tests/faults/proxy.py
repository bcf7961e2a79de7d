"""Loopback proxies for one server. `answer(call)` decides what each call gets."""

import http.client
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from tritonclient.grpc import service_pb2

from pytest_servecheck.protocols.http_codec import HEADER_LENGTH
from tests.faults.calls import GrpcCall, GrpcStream, HttpCall, Hung

_LOOPBACK = "127.0.0.1"
_CALLERS = 128
_GRPC_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    ("grpc.so_reuseport", 0),
    ("grpc.use_local_subchannel_pool", 1),
]


class HttpProxy(ThreadingHTTPServer):
    request_queue_size = _CALLERS

    def __init__(self, upstream, answer):
        super().__init__((_LOOPBACK, 0), _Handler)
        self.answer, self._upstream = answer, upstream
        self.endpoint = replace(upstream, host=_LOOPBACK, port=self.server_port)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def send(self, method, path, body, headers):
        with closing(http.client.HTTPConnection(self._upstream.host, self._upstream.port)) as link:
            link.request(method, path, body, headers)
            response = link.getresponse()
            return response.status, _kept(response.headers), response.read()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = HttpCall(self.command, self.path, _kept(self.headers), body, self.server.send)
        # Without an answer the connection drops, as it does when the server dies.
        self.close_connection = True
        with suppress(Hung, OSError, http.client.HTTPException):
            answer = self.server.answer(call)
            body, headers = answer.encoded()
            self.send_response_only(answer.status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
            self.close_connection = False

    do_GET = do_POST


def _kept(headers):
    names = (HEADER_LENGTH, "Content-Type", "Content-Encoding", "Accept-Encoding")
    return {name: headers[name] for name in names if name in headers}


class GrpcProxy:
    def __init__(self, upstream, answer):
        self._answer = answer
        self._channel = grpc.insecure_channel(upstream.address, _GRPC_OPTIONS)
        self._server = grpc.server(ThreadPoolExecutor(_CALLERS), options=_GRPC_OPTIONS)
        service = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
        handlers = {method.name: self._handler(service, method) for method in service.methods}
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )
        port = self._server.add_insecure_port(f"{_LOOPBACK}:0")
        self.endpoint = replace(upstream, host=_LOOPBACK, port=port)
        self._server.start()

    def close(self):
        self._server.stop(None)
        self._channel.close()

    def _handler(self, service, method):
        request, reply = (
            getattr(service_pb2, each.name) for each in (method.input_type, method.output_type)
        )
        shape = "stream_stream" if method.name == "ModelStreamInfer" else "unary_unary"
        upstream = getattr(self._channel, shape)(
            f"/{service.full_name}/{method.name}", request.SerializeToString, reply.FromString
        )

        def unary(message, context):
            def send(message):
                return _cancelled_with(context, upstream.future(message)).result()

            with suppress(Hung, grpc.FutureCancelledError):
                return _sent(self._answer(GrpcCall(method.name, message, reply, send)), context)
            return context.abort(grpc.StatusCode.CANCELLED, "no answer")

        def stream(messages, context):
            def send(messages):
                return _cancelled_with(context, upstream(messages))

            with suppress(Hung):
                for answer in self._answer(GrpcStream(method.name, messages, reply, send)):
                    yield _sent(answer, context)

        make = getattr(grpc, f"{shape}_rpc_method_handler")
        serve = unary if shape == "unary_unary" else stream
        return make(serve, request.FromString, reply.SerializeToString)


def _cancelled_with(context, upstream_call):
    context.add_callback(upstream_call.cancel)
    return upstream_call


def _sent(answer, context):
    if answer.code is not grpc.StatusCode.OK:
        context.abort(answer.code, answer.reason)
    return answer.encoded()
