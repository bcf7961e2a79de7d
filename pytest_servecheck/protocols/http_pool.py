"""HTTP connections whose time-out holds for a whole reply.

A socket's time-out holds for each read, so it alone would never end a reply that trickles in.
"""

from __future__ import annotations

import http.client
import io
import socket
import time
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.core.stress_settings import MOST_CALLERS

_POOL_SIZE = MOST_CALLERS


class _DeadlineReader(io.RawIOBase):
    def __init__(self, source: Any, sock: socket.socket) -> None:
        self._source = source
        self._socket = sock
        # urllib3 has set the socket's time-out to what is left of the call's.
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        left_s = self._deadline - time.monotonic()
        if left_s <= 0:
            raise TimeoutError
        self._socket.settimeout(left_s)
        return self._source.readinto(buffer)

    def close(self) -> None:
        self._source.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **named: Any) -> None:
        super().__init__(sock, *arguments, **named)
        self.fp = io.BufferedReader(_DeadlineReader(self.fp.detach(), sock))

    def begin(self) -> None:
        super().begin()
        # uvicorn drops the connection after an uncaught error, unannounced, and the next request
        # would race with that. Some servers do the same after a stream of events.
        if self.status >= 500 or self.headers.get_content_type() == "text/event-stream":
            self.will_close = True


class _Connection(HTTPConnection):
    response_class = _Response


class _TlsConnection(HTTPSConnection):
    response_class = _Response


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


def connection_pool(endpoint: Endpoint) -> urllib3.HTTPConnectionPool:
    if not endpoint.tls:
        return _Pool(endpoint.host, endpoint.port, maxsize=_POOL_SIZE)
    ca, cert, key = (
        str(file) if file else None
        for file in (endpoint.ca_file, endpoint.client_cert, endpoint.client_key)
    )
    return _TlsPool(
        endpoint.host, endpoint.port, maxsize=_POOL_SIZE, ca_certs=ca, cert_file=cert, key_file=key
    )
