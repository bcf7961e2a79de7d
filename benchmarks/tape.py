"""A pytest plugin, `-p tape`: write each start, file, call and stop of a run to ./tape."""

import pickle
import shutil
import sys
import threading
import time
from pathlib import Path

import pytest

from pytest_servecheck.core.files import read_all
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.launchers.process import ProcessLauncher
from pytest_servecheck.protocols.grpc import GrpcClient
from pytest_servecheck.protocols.http import HttpClient

_TAPE = Path("tape").resolve()
_events = []
# The lane and the name of the server on each port.
_servers = {}


def pytest_configure():
    _record(ProcessLauncher, "start", _start)
    _record(ProcessLauncher, "place", _place)
    _record(ProcessLauncher, "stop", _stop)
    _record(HttpClient, "exchange", _http)
    _record(GrpcClient, "call", _grpc)
    _record(GrpcClient, "stream", _stream)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure():
    last_looks = {event["poll"]: event for event in _events if event["poll"]}
    kept = [event for event in _events if last_looks.get(event["poll"], event) is event]
    events = [{**event, "poll": bool(event["poll"])} for event in kept]
    (_TAPE / "events").write_bytes(pickle.dumps(sorted(events, key=lambda each: each["began"])))


def _record(owner, method, describe):
    real = getattr(owner, method)

    def recorded(self, *arguments, **named):
        began, answer = time.monotonic(), None
        try:
            answer = real(self, *arguments, **named)
        finally:
            ended = time.monotonic()
            if event := describe(self, answer, *arguments, **named):
                port = self.endpoint.port if hasattr(self, "endpoint") else self._ports["http"]
                times = {"began": began, "ended": ended, "poll": _poll()}
                _events.append({**_servers[port], **times, **event})
        return answer

    setattr(owner, method, recorded)


def _poll():
    """The wait that this call is one look of, if any."""
    frame = sys._getframe()
    while frame and frame.f_code is not wait_until.__code__:
        frame = frame.f_back
    return frame


def _start(launcher, _, spec, staged):
    name, scratch = launcher.workspace.name, launcher.workspace.scratch
    shutil.copytree(scratch, _TAPE / name, symlinks=True)
    lane = threading.current_thread().name
    _servers.update({port: {"lane": lane, "server": name} for port in launcher._ports.values()})
    env = {"TMPDIR": str(scratch), "CUDA_VISIBLE_DEVICES": "", **spec.env}
    return {"kind": "start", "command": spec.command, "env": env, "scratch": scratch}


def _place(launcher, _, name, files):
    # What is placed before the start is in the copy of the server's folder.
    return launcher._watchdog and {"kind": "place", "name": name, "files": read_all(files)}


def _stop(launcher, _):
    return launcher._watchdog and {"kind": "stop"}


def _http(client, response, method, path, body=None, headers=None, timeout_s=None):
    if path == "/v2/health/live" and _poll():
        return None
    answer = response and (int(response.status.code.removeprefix("HTTP ")), response.body)
    request = {"method": method, "url": path, "body": body, "headers": headers or {}}
    timeout_s = timeout_s or client.timeout_s
    return {"kind": "http", "request": request, "timeout_s": timeout_s, "answer": answer}


def _grpc(client, result, method, message, timeout_s=None):
    status, reply = result or (None, None)
    content = reply.SerializeToString() if reply is not None else None
    return {
        "kind": "grpc",
        "method": method,
        "request": message.SerializeToString(),
        "timeout_s": timeout_s or client.timeout_s,
        "answer": status and (status.code.removeprefix("gRPC "), content),
    }


def _stream(client, replies, requests, timeout_s=None, **_):
    return {
        "kind": "stream",
        "requests": [client.encode(each).SerializeToString() for each in requests],
        "timeout_s": timeout_s or client.timeout_s,
        "answer": None if replies is None else (len(replies), None),
    }
