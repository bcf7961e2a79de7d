"""The process that runs a model dies."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pytest_servecheck.conformance.lifecycle_support import REPOSITORY, patience_s
from pytest_servecheck.conformance.support import assert_answers, expect, rule, sample_request
from pytest_servecheck.core.compare import assert_tensors_equal
from pytest_servecheck.core.outcome import CheckFailed, Unsupported
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.mortal import MORTAL, fatal_inputs
from pytest_servecheck.protocols.messages import Health, NoReply, Reply, Request

_REPORT = "https://github.com/triton-inference-server/server/issues/8604"


@rule("lifecycle.dead-worker-health", source=_REPORT)
def test_health_tells_of_a_dead_worker(own_server: Server) -> None:
    """After its worker dies, a model answers again, or neither it nor the server is ready."""
    client = own_server.client()
    probes: dict[str, Callable[[], Health]] = {"model": partial(client.model_ready, MORTAL)}
    with suppress(Unsupported):
        own_server.require("strict-readiness")
        probes["server"] = client.ready
    _load_and_kill_worker(own_server)

    before = {subject: probe() for subject, probe in probes.items()}
    reply = _try_sample(own_server)

    # Health that changed meanwhile was only late, or the worker is back by now.
    for subject, probe in probes.items():
        if not reply.status.ok and before[subject] and (health := probe()):
            raise CheckFailed(
                f"{subject} ready",
                f"The worker is dead and requests fail, while the {subject} is ready.",
                evidence=f"{reply.status}\n{health.status}",
                fix="Probe with a real request, so that an orchestrator replaces the server.",
            )


@rule("lifecycle.dead-worker-reload", source=f"{REPOSITORY}#load; {_REPORT}", needs=("reload",))
def test_reload_revives_a_dead_worker(own_server: Server) -> None:
    """After its worker dies, a model can be replaced by a reload, and then it answers."""
    _load_and_kill_worker(own_server)
    # A restart that the server makes by itself is over when this returns, so it races with nothing.
    _try_sample(own_server)

    # A server may skip the load of a model whose files are as they were.
    mended = own_server.load(replace(MORTAL, files={**MORTAL.files, "mended.txt": b""}))

    assert_answers(own_server.client(), mended)


def _load_and_kill_worker(server: Server) -> None:
    """The request that kills it must get an error."""
    __tracebackhide__ = True
    started = time.monotonic()
    assert_answers(server.client(), server.load(MORTAL))
    deadline_s = patience_s(8, time.monotonic() - started)

    try:
        reply = server.client().send(Request.of(MORTAL, fatal_inputs()), deadline_s)
    except NoReply as failure:
        observed = f"The request that ran while its worker died got no error. {failure.observed}"
        raise NoReply(failure.symptom, observed, evidence=failure.evidence) from None

    observed = "The worker died, and its request was answered as if it had not."
    expect(not reply.status.ok, "accepted", observed, reply.exchange)


def _try_sample(server: Server) -> Reply:
    """An error is returned, and a wrong answer fails."""
    __tracebackhide__ = True
    reply = server.client().send(sample_request(MORTAL))
    if reply.status.ok:
        assert_tensors_equal(reply, MORTAL.expected(MORTAL.sample))
    return reply
