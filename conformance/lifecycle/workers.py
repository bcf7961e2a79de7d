"""The process that runs a model dies."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

from pytest_servecheck.conformance.lifecycle.support import REPOSITORY, patience_s
from pytest_servecheck.conformance.support import assert_answers, expect, rule, sample_request
from pytest_servecheck.core.compare import assert_tensors_equal
from pytest_servecheck.core.outcome import CheckFailed, Unsupported
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.mortal import MORTAL, fatal_inputs
from pytest_servecheck.protocols.messages import Health, NoReply, Request

# A server may skip the load of a model whose files are as they were.
_MENDED = replace(MORTAL, files={**MORTAL.files, "mended.txt": b""})


# One check, since a server takes seconds to notice each death.
@rule(
    "lifecycle.dead-worker",
    source=f"https://github.com/triton-inference-server/server/issues/8604; {REPOSITORY}#load",
    needs=("reload",),
)
def test_dead_worker_is_restarted_or_reported(own_server: Server) -> None:
    """When a model's worker dies, its request gets an error. The model then answers again, or
    neither it nor the server is ready; and a reload brings it back.
    """
    client = own_server.client()
    _load_and_kill_worker(own_server)

    before = _readiness(own_server)
    reply = client.send(sample_request(MORTAL))
    after = _readiness(own_server)

    # First, so that a known lie about readiness cannot hide a model that stays dead.
    assert_answers(client, own_server.load(_MENDED))
    if reply.status.ok:
        assert_tensors_equal(reply, MORTAL.expected(MORTAL.sample))
        return
    # Readiness that changed meanwhile was only late, or the worker has just come back.
    if ready := [subject for subject, health in after.items() if health and before[subject]]:
        failure = CheckFailed(
            f"{ready[0]} ready",
            f"The worker is dead and requests fail, while the {ready[0]} is ready.",
            evidence=f"{reply.status}\n{after[ready[0]].status}",
            fix="Probe with a real request. To recover, change a model file and load it again.",
        )
        # By this a gate tells a release that mends one of the two.
        failure.extent = {f"{subject} ready": 1.0 for subject in ready}
        raise failure


def _load_and_kill_worker(server: Server) -> None:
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


def _readiness(server: Server) -> dict[str, Health]:
    says = {"model": server.client().model_ready(MORTAL)}
    with suppress(Unsupported):
        server.require("strict-readiness")
        says["server"] = server.client().ready()
    return says
