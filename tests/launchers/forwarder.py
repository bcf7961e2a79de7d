"""Listens on loopback, passes each connection on to a real server, and records what was sent."""

import selectors
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Forwarder(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream, tls, edits):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.tls, self.edits = upstream, tls, edits
        self.port = self.server_address[1]
        self.connections = []

    @property
    def sent(self):
        return b"\n".join(self.connections)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        server, record = self.server, bytearray()
        server.connections.append(record)
        family = socket.AF_UNIX if isinstance(server.upstream, str) else socket.AF_INET
        with suppress(OSError), socket.socket(family) as upstream:
            client = self.request
            client = server.tls.wrap_socket(client, server_side=True) if server.tls else client
            upstream.connect(server.upstream)
            with client, selectors.DefaultSelector() as selector:
                selector.register(client, selectors.EVENT_READ, upstream)
                selector.register(upstream, selectors.EVENT_READ, client)
                while self._pass_on(selector.select()[0][0], client, record):
                    pass

    def _pass_on(self, ready, client, record):
        data = ready.fileobj.recv(2**16)
        if ready.fileobj is client:
            record += data
        for old, new in self.server.edits.items():
            data = data.replace(old, new)
        ready.data.sendall(data)
        return bool(data)


@contextmanager
def forwarding(upstream, *, tls=None, edits=None):
    """To a socket's path or a (host, port). `edits` replace bytes by as many others, both ways."""
    with Forwarder(upstream, tls, edits or {}) as forwarder:
        threading.Thread(target=forwarder.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield forwarder
        finally:
            forwarder.shutdown()
