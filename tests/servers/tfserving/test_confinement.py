"""A program that listens on every interface is reached from loopback, and from nowhere else."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from pytest_servecheck.launchers.process import free_ports
from pytest_servecheck.servers.tfserving import confinement

# It binds only once it is sure to be in a network that has nothing but loopback.
ECHO = """
import socket, sys
assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w", "d"))] == []
listener = socket.create_server(("", int(sys.argv[1])))
print("listening", flush=True)
connection, _ = listener.accept()
connection.sendall(connection.makefile("rb").read()[::-1])
connection.close()
sys.stdin.read()
"""
REFUSING_KERNEL = """
import ctypes, runpy, sys, types
ctypes.CDLL = lambda *_, **__: types.SimpleNamespace(unshare=lambda flags: -1)
ctypes.get_errno = lambda: 1
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def confined(port, code, *before):
    inner = [sys.executable, "-c", code, str(port)]
    return [sys.executable, *before, confinement.__file__, str(port), *inner]


@pytest.fixture
def port():
    (free,) = free_ports(1)
    trial = subprocess.run(confined(free, "", "-I"), capture_output=True, text=True)
    if "grants none" in trial.stderr:
        pytest.skip("This system grants no network namespace.")
    return free


def test_bytes_pass_both_ways_and_only_loopback_listens(port):
    sent = os.urandom(2**21)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(confined(port, ECHO, "-I"), **pipes) as process:
        assert process.stdout.readline() == b"listening\n"
        here = [each for each in psutil.net_connections("tcp") if each.laddr.port == port]
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
            received = connection.makefile("rb").read()

    assert {each.laddr.ip for each in here if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert received == sent[::-1]


@pytest.mark.parametrize(
    ("code", "status"),
    [("raise SystemExit(7)", 7), ("import os; os.kill(os.getpid(), 9)", -signal.SIGKILL)],
)
def test_it_ends_as_the_program_does(port, code, status):
    assert subprocess.run(confined(port, code, "-I")).returncode == status


def test_a_taken_port_is_named_so_that_another_is_tried():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = subprocess.run(confined(taken.getsockname()[1], "", "-I"), capture_output=True)

    assert done.returncode == 1
    assert b"already in use" in done.stderr


def test_without_a_namespace_the_program_is_not_started(tmp_path):
    code = f"open({str(tmp_path / 'started')!r}, 'w')"

    done = subprocess.run(
        confined(*free_ports(1), code, "-c", REFUSING_KERNEL), capture_output=True
    )

    assert done.returncode == 1
    assert b"this system grants none: Operation not permitted" in done.stderr
    assert not Path(tmp_path, "started").exists()
