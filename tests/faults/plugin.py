"""The inner run's plugin: `-p tests.faults.plugin --planted=FILE:ROUND`.

It routes every server through a proxy, and writes `planted.json`: by check, whether the fault was
reached, whether a lane ran the check, and any exception in the fault's own code.

It has no hook for a test's run, which would turn the lanes off.
"""

import http.client
import json
import threading
import traceback
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import pytest

from pytest_servecheck.core.model import Model
from pytest_servecheck.harness.check_fixtures import CheckFixtures
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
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


class Turn:
    """The check that one thread is running. Each of the thread's servers gets its fault."""

    def __init__(self):
        self.fault = _NO_FAULT
        # Set outside a check's body, where the proxy only forwards.
        self.is_over = threading.Event()
        self.is_over.set()
        self.memory = {}


class Planter:
    def __init__(self, faults):
        self._faults = {fault.check: fault for fault in faults}
        self._records = {
            fault.check: {"reached": fault.is_in_files, "errors": []} for fault in faults
        }
        self._turns = defaultdict(Turn)
        self._server_at_port = {}
        self._control_clients = set()

    def install(self, patch):
        def wrap(owner, name, wrapper):
            real = getattr(owner, name)
            patch.setattr(owner, name, lambda *args, **named: wrapper(real, *args, **named))

        wrap(CheckFixtures, "rule_out", self._begin_check)
        wrap(Pool, "blaming_deaths", self._body)
        wrap(Pool, "finish_check", self._finish_check)
        wrap(Server, "__init__", self._connect)
        wrap(Server, "stop", self._stop)
        wrap(Server, "_stage", self._stage)
        wrap(Pool, "start_own", self._start_own)
        wrap(Pool, "take_over", self._take_over)
        wrap(Client, "_begin_call", self._begin_call)

    def pytest_sessionfinish(self):
        Path("planted.json").write_text(json.dumps(self._records))

    def _turn(self):
        return self._turns[threading.current_thread()]

    def _begin_check(self, real, fixtures, parameters):
        fault = self._turn().fault = self._faults.get(fixtures.check.selector, _NO_FAULT)
        if fault.check:
            is_lane = threading.current_thread() is not threading.main_thread()
            self._records[fault.check]["in_lane"] = is_lane
        # A changed model shares its name with the true one, so it shares no server with it.
        if fault.model:
            fixtures.pool.release()
        real(fixtures, parameters)

    @contextmanager
    def _body(self, real, pool):
        turn = self._turn()
        turn.memory, turn.is_over = {}, threading.Event()
        with real(pool):
            try:
                yield
            finally:
                turn.is_over.set()

    def _finish_check(self, real, pool, failure):
        real(pool, failure)
        if self._turn().fault.model:
            pool.release()
        self._turn().fault = _NO_FAULT

    def _connect(self, real, server, kind, launcher, spec, endpoints, **named):
        server.turn = self._turn()
        server.proxies = {
            name: make(endpoints[name], partial(self._answer, server))
            for name, make in {"http": HttpProxy, "grpc": GrpcProxy}.items()
        }
        routed = {name: each.endpoint for name, each in server.proxies.items()}
        self._server_at_port.update({each.port: server for each in routed.values()})
        real(server, kind, launcher, spec, {**endpoints, **routed}, **named)
        self._control_clients.add(server._control_client)

    def _stop(self, real, server):
        real(server)
        for proxy in server.proxies.values():
            self._server_at_port.pop(proxy.endpoint.port, None)
            proxy.close()

    def _stage(self, real, server, model):
        fault = server.turn.fault
        if fault.model and isinstance(model, Model) and not server.turn.is_over.is_set():
            model = self._changed(fault, fault.model, model)
        return real(server, model)

    def _start_own(self, real, pool, target, options):
        if (fault := self._turn().fault).start:
            options = self._changed(fault, fault.start, options)
        return real(pool, target, options)

    def _take_over(self, real, pool, *arguments):
        """Another thread has started that server ahead of its model's checks."""
        real(pool, *arguments)
        if pool._shared:
            pool._shared.turn = self._turn()

    def _begin_call(self, real, client, timeout_s):
        allowed = real(client, timeout_s)
        server = self._server_at_port.get(client.endpoint.port)
        turn = server and server.turn
        if turn is None or turn.is_over.is_set() or client in self._control_clients:
            return allowed
        return min(allowed, turn.fault.deadline_s or allowed)

    def _changed(self, fault, change, true):
        changed = change(true)
        self._records[fault.check]["reached"] |= changed != true
        return changed

    def _answer(self, server, call):
        turn = server.turn
        fault = turn.fault
        if not self._faults and call.kind == "infer":
            return _recoded(call)
        if turn.is_over.is_set() or not fault.proxy or call.kind not in fault.proxy.kinds:
            return call.forward()
        call.memory, call.check_is_over = turn.memory, turn.is_over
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
