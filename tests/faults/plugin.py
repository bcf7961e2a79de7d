"""The inner run's plugin: `-p tests.faults.plugin --planted=FILE:ROUND`.

It routes every server through a proxy, and writes `planted.json`: by check, whether the fault was
reached, and any exception in the fault's own code.
"""

import http.client
import json
import threading
import traceback
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest

from pytest_servecheck.core.model import Model
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.plugin.fixtures import POOL
from pytest_servecheck.plugin.state import CHECK
from pytest_servecheck.protocols.client import Client
from tests.faults.calls import Hung
from tests.faults.fault import Fault, fault_file, rounds
from tests.faults.proxy import GrpcProxy, HttpProxy

_NO_FAULT = Fault("", "")


def pytest_addoption(parser):
    parser.addoption("--planted", metavar="FILE:ROUND", help="without it, nothing is changed")


def pytest_configure(config):
    name, _, number = (config.option.planted or "").partition(":")
    planter = Planter(rounds(fault_file(name).FAULTS)[int(number or 0)] if name else [])
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    planter.install(patch)
    config.pluginmanager.register(planter)


class Planter:
    def __init__(self, faults):
        self._faults = {fault.check: fault for fault in faults}
        self._records = {
            fault.check: {"reached": fault.is_in_files, "errors": []} for fault in faults
        }
        self._fault = _NO_FAULT
        # Set outside a check's body, where the proxy only forwards.
        self._check_is_over = threading.Event()
        self._check_is_over.set()
        self._memory = {}
        self._control_clients = set()

    def install(self, patch):
        def wrap(owner, name, wrapper):
            real = getattr(owner, name)
            patch.setattr(owner, name, lambda *args, **named: wrapper(real, *args, **named))

        wrap(Server, "__init__", self._connect)
        wrap(Server, "stop", self._stop)
        wrap(Server, "_stage", self._stage)
        wrap(Pool, "start_own", self._start_own)
        wrap(Client, "_begin_call", self._begin_call)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        check = item.stash.get(CHECK, None)
        self._fault = self._faults.get(check and check.selector, _NO_FAULT)
        # A changed model shares its name with the true one, so it shares no server with it.
        isolate = item.config.stash[POOL].release if self._fault.model else lambda: None
        isolate()
        try:
            return (yield)
        finally:
            self._fault = _NO_FAULT
            isolate()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self):
        self._memory, self._check_is_over = {}, threading.Event()
        try:
            return (yield)
        finally:
            self._check_is_over.set()

    def pytest_sessionfinish(self):
        Path("planted.json").write_text(json.dumps(self._records))

    def _connect(self, real, server, kind, launcher, spec, endpoints, **named):
        server.proxies = {
            name: make(endpoints[name], self._answer)
            for name, make in {"http": HttpProxy, "grpc": GrpcProxy}.items()
        }
        routed = {**endpoints, **{name: each.endpoint for name, each in server.proxies.items()}}
        real(server, kind, launcher, spec, routed, **named)
        self._control_clients.add(server._control_client)

    def _stop(self, real, server):
        real(server)
        for proxy in server.proxies.values():
            proxy.close()

    def _stage(self, real, server, model):
        if self._fault.model and isinstance(model, Model) and not self._check_is_over.is_set():
            model = self._changed(self._fault.model, model)
        return real(server, model)

    def _start_own(self, real, pool, target, options):
        if self._fault.start:
            options = self._changed(self._fault.start, options)
        return real(pool, target, options)

    def _begin_call(self, real, client, timeout_s):
        allowed = real(client, timeout_s)
        if self._check_is_over.is_set() or client in self._control_clients:
            return allowed
        return min(allowed, self._fault.deadline_s or allowed)

    def _changed(self, change, true):
        changed = change(true)
        self._records[self._fault.check]["reached"] |= changed != true
        return changed

    def _answer(self, call):
        fault = self._fault
        if not self._faults and call.kind == "infer":
            return _recoded(call)
        if self._check_is_over.is_set() or not fault.proxy or call.kind not in fault.proxy.kinds:
            return call.forward()
        call.memory, call.check_is_over = self._memory, self._check_is_over
        record = self._records[fault.check]
        record["reached"] = True
        if call.kind == "stream":
            return _stream(fault, call, record)
        with _noting_errors(record):
            answer = fault.proxy(call)
            answer.encoded()
            return answer


def _recoded(call):
    """What a fault does to an answer, short of changing it."""
    answer = call.forward()
    if answer.ok:
        answer.outputs = dict(answer.outputs)
    return answer


def _stream(fault, call, record):
    with _noting_errors(record):
        yield from fault.proxy(call)


@contextmanager
def _noting_errors(record):
    """A fault that crashes breaks the connection, which must not pass for its symptom."""
    try:
        yield
    except (Hung, ConnectionError, http.client.HTTPException, grpc.FutureCancelledError):
        raise
    except Exception:
        record["errors"].append(traceback.format_exc())
        raise
