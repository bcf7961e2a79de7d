"""An ensemble answers as its steps would, one after the other."""

from __future__ import annotations

import pytest

from pytest_servecheck.conformance.support import (
    REST,
    TRITON_DOCS,
    assert_answers,
    expect,
    over_both_protocols,
    rule,
    sample_request,
)
from pytest_servecheck.core.compare import assert_tensor_equal
from pytest_servecheck.core.model import Model
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.pipeline import FAILING_INPUTS, PIPELINE, TAPPED_PIPELINE
from pytest_servecheck.protocols.client import Client
from pytest_servecheck.protocols.messages import Request

_ENSEMBLES = f"{TRITON_DOCS}/user_guide/ensemble_models.md"
_NEEDS = ("ensembles",)


@rule("lifecycle.ensemble-answers", source=_ENSEMBLES, needs=_NEEDS, risk="load")
@over_both_protocols
def test_ensemble_answers(server: Server, client: Client) -> None:
    """An ensemble gives every output, with the values that its steps compute."""
    assert_answers(client, server.load(TAPPED_PIPELINE))


@rule(
    "lifecycle.ensemble-one-output",
    source=f"{REST}#request-output; https://github.com/triton-inference-server/server/issues/7482",
    needs=_NEEDS,
    risk="load",
)
@over_both_protocols
@pytest.mark.parametrize(
    ("model", "output"),
    [
        pytest.param(PIPELINE, "sum", id="first-step"),
        pytest.param(PIPELINE, "total", id="last-step"),
        pytest.param(TAPPED_PIPELINE, "difference", id="tapped-between-steps"),
        pytest.param(TAPPED_PIPELINE, "total", id="tapped-last-step"),
    ],
)
def test_ensemble_gives_one_output(
    server: Server, client: Client, model: Model, output: str
) -> None:
    """An ensemble that is asked for one output gives it, from whichever step it comes."""
    whole = client.send(sample_request(server.load(model)))
    expect(whole.status.ok, "no answer", "It fails when asked for all outputs.", whole.exchange)

    reply = client.infer(model, model.sample, outputs=[output])

    assert_tensor_equal(reply, output, model.expected(model.sample)[output])


@rule(
    "lifecycle.ensemble-step-fails",
    source=f"{_ENSEMBLES}; {REST}#inference-response-json-error-object",
    needs=_NEEDS,
    risk="load",
)
@over_both_protocols
def test_failed_step_fails_the_request(server: Server, client: Client) -> None:
    """When a step fails, the caller gets its error and no outputs. The next request works."""
    model = server.load(PIPELINE)

    reply = client.send(Request.of(model, FAILING_INPUTS))

    observed = f"The last step failed, and the request was answered with {sorted(reply)}."
    expect(not reply.status.ok, "accepted", observed, reply.exchange)
    observed = "The error does not have the words of the step that failed."
    expect("negative value" in reply.status.message, "no reason", observed, reply.exchange)
    assert_answers(client, model)
