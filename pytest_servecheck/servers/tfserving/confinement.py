"""Run a server in a network namespace of its own, and reach it from loopback only.

tensorflow_model_server listens on every interface and has no flag against that. A socket stays in
the namespace where it was made: so this listens on 127.0.0.1, then leaves for a namespace that has
only a loopback device, starts the server there, and relays each connection to it.

It is run as a script, and ends as the server does: confinement.py PORT,PORT COMMAND...
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

_LOOPBACK = "127.0.0.1"
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_REFUSAL = """\
The server was not started. It listens on every network interface, so it runs only in a network \
namespace of its own, and this system grants none: {}.
Allow unprivileged user namespaces, or use an image (tfserving:VERSION), or start the server \
yourself (tfserving+url:URL)."""


def main(ports: str, *command: str) -> None:
    try:
        listeners = [socket.create_server((_LOOPBACK, int(port))) for port in ports.split(",")]
    except OSError as error:
        sys.exit(str(error))
    try:
        _leave_the_network()
    except OSError as error:
        sys.exit(_REFUSAL.format(error.strerror))
    server = subprocess.Popen(command)
    for listener in listeners:
        threading.Thread(target=_accept, args=(listener,), daemon=True).start()
    code = server.wait()
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _leave_the_network() -> None:
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    user, group = os.geteuid(), os.getegid()
    # Without privileges, it takes a user namespace too.
    if unshare(_CLONE_NEWNET) != 0:
        if unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _accept(listener: socket.socket) -> None:
    while True:
        with suppress(ConnectionError):
            threading.Thread(target=_relay, args=(listener.accept()[0],), daemon=True).start()


def _relay(client: socket.socket) -> None:
    with client, suppress(OSError), socket.create_connection(client.getsockname()) as server:
        upward = threading.Thread(target=_copy, args=(client, server), daemon=True)
        upward.start()
        _copy(server, client)
        upward.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(2**18):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main(*sys.argv[1:])
