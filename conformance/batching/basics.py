"""The batch axis of one request: which sizes are answered, and which are refused."""

from __future__ import annotations

from dataclasses import replace

from pytest_servecheck.conformance.support import (
    CLIENT_ERRORS,
    TRITON_DOCS,
    assert_answers,
    assert_refused_unharmed,
    cases,
    over,
    over_both_protocols,
    over_every_transport,
    rule,
)
from pytest_servecheck.core.compare import assert_tensors_equal
from pytest_servecheck.core.model import Batching
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.batch_witness import LONG_DELAY_S, MAX_BATCH, WITNESS, rows
from pytest_servecheck.protocols.client import Client
from pytest_servecheck.protocols.messages import Request

_MAXIMUM = f"{TRITON_DOCS}/user_guide/model_configuration.md#maximum-batch-size"
# The server itself knows which axis is the batch, and how long it may be.
_NEEDS = ("batch-axis",)
# A batcher may never take a batch of no rows to be due.
_MERGED = replace(ADD_SUB, name="add_sub_merged", batching=Batching())


@rule("batching.sizes", source=_MAXIMUM, needs=_NEEDS, risk="load")
@over_every_transport
@cases("size", {"1": 1, "2": 2, "maximum": MAX_BATCH})
def test_each_size_is_answered(server: Server, client: Client, size: int) -> None:
    """A request of one row, of two, or of the maximum gets the right answer for each row."""
    assert_answers(client, server.load(WITNESS), {"x": rows(size)})


@rule("batching.size-order", source=_MAXIMUM, needs=_NEEDS, risk="load")
@over("http-binary", "grpc-raw")
def test_size_may_change(server: Server, client: Client) -> None:
    """An answer does not depend on the size of the requests before it."""
    model = server.load(WITNESS)

    # Down, up and level, with new values each time, so that a buffer that is used again shows.
    for turn, size in enumerate([MAX_BATCH, 1, 5, 5, 2, MAX_BATCH, 3, 1, 1]):
        assert_answers(client, model, {"x": rows(size, caller=turn)})


@rule("batching.zero-rows", source=f"{_MAXIMUM}; {CLIENT_ERRORS}", needs=_NEEDS)
@over_every_transport
def test_zero_rows_are_answered_or_refused(server: Server, client: Client) -> None:
    """A request of no rows gets outputs of no rows, or a client error."""
    inputs = {"a": rows(0), "b": rows(0)}

    for each in (ADD_SUB, _MERGED) if server.claims("batching") else (ADD_SUB,):
        model = server.load(each)
        timeout_s = min(client.timeout_s, LONG_DELAY_S) if model.batching else None
        reply = client.send(Request.of(model, inputs), timeout_s)

        if reply.status.ok:
            assert_answers(client, model)
            assert_tensors_equal(reply, model.expected(inputs))
        else:
            assert_refused_unharmed(reply, client, model)


@rule("batching.over-maximum", source=f"{_MAXIMUM}; {CLIENT_ERRORS}", needs=_NEEDS)
@over_both_protocols
def test_one_row_too_many_is_refused(server: Server, client: Client) -> None:
    """A request of one row more than the maximum gets a client error."""
    model = server.load(WITNESS)

    reply = client.send(Request.of(model, {"x": rows(MAX_BATCH + 1)}))

    assert_refused_unharmed(reply, client, model)


@rule("batching.unequal-rows", source=f"{_MAXIMUM}; {CLIENT_ERRORS}", needs=_NEEDS)
@over_both_protocols
def test_unequal_rows_are_refused(server: Server, client: Client) -> None:
    """A request whose inputs differ in their number of rows gets a client error."""
    model = server.load(ADD_SUB)

    # NumPy would broadcast the one row, so the model itself would not object.
    reply = client.send(Request.of(model, {"a": rows(2), "b": rows(1)}))

    assert_refused_unharmed(reply, client, model)


@rule(
    "batching.extra-axis",
    source=f"https://github.com/tensorflow/serving/issues/1269; {CLIENT_ERRORS}",
    needs=_NEEDS,
)
@over_both_protocols
def test_extra_leading_axis_is_refused(server: Server, client: Client) -> None:
    """A whole batch that is sent as one row, with an axis more, gets a client error."""
    model = server.load(WITNESS)

    reply = client.send(Request.of(model, {"x": rows(3)[None]}))

    assert_refused_unharmed(reply, client, model)


@rule("batching.missing-axis", source=f"{_MAXIMUM}; {CLIENT_ERRORS}", needs=_NEEDS)
@over_both_protocols
def test_missing_batch_axis_is_refused(server: Server, client: Client) -> None:
    """One row that is sent without the batch axis gets a client error."""
    model = server.load(WITNESS)

    reply = client.send(Request.of(model, {"x": rows(1)[0]}))

    assert_refused_unharmed(reply, client, model)
