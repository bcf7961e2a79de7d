"""Carry connections to a server that listens where other users cannot reach it.

This file also runs inside a server's container, so it keeps to Python 3.7 and its library. There it
is the auth proxy: it passes a connection that starts with the key to a port on that loopback.
"""

from __future__ import annotations

import hmac
import mmap
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

LOOPBACK = "127.0.0.1"
# Only the proxy has it, and not the server.
KEY_VARIABLE = "AUTH_PROXY_KEY"
_CHUNK = 2**18
_BACKLOG = 1024
_PORT = struct.Struct("!H")
_PATIENCE_S = 10


def listen(address: tuple[str, int] | str) -> socket.socket:
    """On a TCP address, or on the path of a Unix socket."""
    listener = _socket_for(address)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def dial(address: tuple[str, int] | str) -> socket.socket:
    if not isinstance(address, str):
        return socket.create_connection(address)
    server = _socket_for(address)
    try:
        server.connect(address)
    except OSError:
        server.close()
        raise
    return server


def dial_through_proxy(proxy: tuple[str, int], key: str, port: int) -> socket.socket:
    server = dial(proxy)
    server.sendall(key.encode() + _PORT.pack(port))
    return server


def relay(listener: socket.socket, connect: Callable[[socket.socket], socket.socket]) -> None:
    """In the background. `connect` finds a client its server, or turns it away with an OSError."""
    _in_thread(lambda: _accept(listener, connect))


def _socket_for(address: tuple[str, int] | str) -> socket.socket:
    return socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _accept(listener: socket.socket, connect: Callable[[socket.socket], socket.socket]) -> None:
    while True:
        try:
            client = listener.accept()[0]
            threading.Thread(target=_carry, args=(client, connect), daemon=True).start()
        except (OSError, RuntimeError):
            # Out of files or of threads, until some connection ends.
            time.sleep(0.01)


def _carry(client: socket.socket, connect: Callable[[socket.socket], socket.socket]) -> None:
    with client, suppress(OSError), connect(client) as server:
        upward = _in_thread(lambda: _copy(client, server))
        _copy(server, client)
        upward.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        if sink.family in (socket.AF_INET, socket.AF_INET6):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A new buffer for each chunk creeps through the heap, which in a container looks like the
        # server's leak. Of this one, only the pages that were written to take memory.
        buffer = memoryview(mmap.mmap(-1, _CHUNK))
        for size in iter(lambda: source.recv_into(buffer), 0):
            sink.sendall(buffer[:size])
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _check_key(client: socket.socket, key: bytes) -> socket.socket:
    client.settimeout(_PATIENCE_S)
    said = b""
    while len(said) < len(key) + _PORT.size:
        more = client.recv(len(key) + _PORT.size - len(said))
        if not more:
            raise ConnectionAbortedError
        said += more
    if not hmac.compare_digest(said[: len(key)], key):
        raise PermissionError
    client.settimeout(None)
    return dial((LOOPBACK, _PORT.unpack(said[len(key) :])[0]))


def _run_auth_proxy(port: int) -> None:
    """Returns once the proxy listens, and leaves a child to run it."""
    listener, key = listen(("0.0.0.0", port)), os.environ[KEY_VARIABLE].encode()
    if os.fork() == 0:
        os.setsid()
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        _accept(listener, lambda client: _check_key(client, key))


if __name__ == "__main__":
    _run_auth_proxy(int(sys.argv[1]))
