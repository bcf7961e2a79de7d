"""A model loads, answers and unloads; a broken one is refused and harms no other."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from pytest_servecheck.conformance.support import (
    TRITON_DOCS,
    assert_answers,
    cases,
    expect,
    over_every_transport,
    rule,
    sample_request,
)
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.raises import RAISES
from pytest_servecheck.protocols.client import Client

_REPOSITORY = f"{TRITON_DOCS}/protocol/extension_model_repository.md"
_BROKEN = {
    "raises": RAISES,
    "no-version": replace(ADD_SUB, name="no_version", versions=()),
    "bad-config": replace(ADD_SUB, name="bad_config", overrides={"config.pbtxt": b"input { name"}),
}


@rule("loading.ready-then-answers", source=f"{_REPOSITORY}#load", risk="load")
@over_every_transport
def test_loaded_model_answers(server: Server, client: Client) -> None:
    """Once its load returns, a model is READY and its first request gets the right answer."""
    model = server.load(replace(ADD_SUB, name=f"first_request_{client.transport}"))

    health = client.model_ready(model)

    expect(health, "not ready", "The load returned, and the model is not ready.", health.status)
    states = _states(server, model)
    expect(states == ["READY"], "wrong index", f"The index gives the model as {states}.")
    assert_answers(client, model)


@rule("loading.unload", source=f"{_REPOSITORY}#unload")
def test_unloaded_model_is_gone(server: Server) -> None:
    """An unloaded model is not ready and answers nothing, until it is loaded again."""
    model = server.load(replace(ADD_SUB, name="unloaded"))
    assert_answers(server.http, model)

    server.unload(model)

    # An unload takes over a second, so both protocols look at the same one.
    for client in (server.http, server.client("grpc-raw")):
        health, reply = client.model_ready(model), client.send(sample_request(model))
        expect(not health, "ready", "An unloaded model is still ready.", health.status)
        expect(not reply.status.ok, "accepted", "An unloaded model still answers.", reply.exchange)
    assert_answers(server.http, server.load(model))


@rule("loading.broken-refused", source=f"{_REPOSITORY}#load")
@cases("broken", _BROKEN)
def test_broken_model_is_refused(own_server: Server, broken: Model) -> None:
    """A broken model is refused with a reason, and is not READY."""
    status = own_server.try_load(broken)

    expect(not status.ok, "accepted", "The load of a broken model succeeded.", status)
    expect(status.message.strip(), "no reason", "The refusal gives no reason.", status)
    health = own_server.client().model_ready(broken)
    is_ready = health or "READY" in _states(own_server, broken)
    expect(not is_ready, "ready", "The model was refused, and is READY.", health.status)


@rule("loading.broken-harms-no-other", source=f"{_REPOSITORY}#load")
def test_broken_model_harms_no_other(own_server: Server) -> None:
    """After refused loads, a loaded model still answers and a new one still loads."""
    before = own_server.load(ADD_SUB)

    for broken in _BROKEN.values():
        # A server need not have a form of each.
        with suppress(Unsupported):
            own_server.try_load(broken)
    if list(own_server.repository.touched) == [before.name]:
        raise Unsupported("The zoo has no broken model for this server.")

    assert_answers(own_server.client(), before)
    assert_answers(own_server.client(), own_server.load(replace(ADD_SUB, name="loaded_after")))


def _states(server: Server, model: Model) -> list[str]:
    return [entry.state for entry in server.index() if entry.name == model.name]
