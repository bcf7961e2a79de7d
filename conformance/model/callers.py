"""A request gets the same answer alone and among other callers."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice

from pytest_servecheck.conformance.model.support import (
    CONFIGURATION,
    HOLD_S,
    SPLIT_BY_ROWS,
    assert_agree,
    needs_samples,
    require_distinct,
)
from pytest_servecheck.conformance.support import rule
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.protocols.messages import is_shed
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.differences import assert_same_parameters
from pytest_servecheck.user_models.inputs import row_count, shapes_of, stack
from pytest_servecheck.user_models.model_run import ModelRun, is_among
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.rows import ROWS

_BATCHER = f"{CONFIGURATION}#dynamic-batcher"
_CALLERS = 8
_ROUNDS = 3


@rule("model.concurrent", source=_BATCHER, risk="load")
def test_callers_get_their_own(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Each of several callers at once gets the answer that it gets alone, in a merged batch too."""
    run = runs.of(model, version)
    signature = run.signature
    names = run.steady_outputs(check.notes)
    # Its own rows may mix as the settings say. Those of two callers never may.
    merges = signature.merges and signature.max_batch != 1
    if not run.rows:
        raise needs_samples(run)

    rows = _distinct_rows(run)
    merged = _call_at_once(run, list(islice(cycle(rows), max(_CALLERS, len(rows)))), names, _ROUNDS)
    if merges and not merged:
        merged = _call_held(run, list(islice(cycle(run.rows), 2)), names)
    if merges and not merged:
        raise NotRun(
            f"The server showed no merged requests to {model.name}, so no batch was checked."
        )
    if merges:
        check.notes.append("The server's statistics or timing show that requests were merged.")
        _check_unlike_requests(run, names, check)
        _check_lengths(run, names, check)
        _check_without_batcher(run, names, check)
    if padded := ", ".join(sorted(run.padded_by_others.intersection(names))):
        check.warnings.append(
            f"Among other callers, {padded} is padded to the longest of the merged batch, so its "
            "length depends on their requests. Unless callers expect that, cut each response to "
            "its own length."
        )
    require_distinct(run, run.rows, names)


def _distinct_rows(run: ModelRun) -> list[Answer]:
    """A swap of two callers with one request would not show."""
    recipe, like = run.example.recipe, run.rows[0].inputs
    if not recipe or len(run.rows) >= _CALLERS:
        return run.rows
    further = islice(run.inputs.generated(recipe, like), len(run.rows), None)
    return [*run.rows, *run.answers_to_further(further)]


def _check_unlike_requests(run: ModelRun, names: Sequence[str], check: Check) -> None:
    """Code of the user's that merges requests itself has to pad them, and to split the result."""
    if run.model.runtime != "python":
        return
    rows, largest = run.varied.short_and_long[:2], run.signature.max_batch
    is_unlike = bool(rows) and shapes_of(rows[0].inputs) == shapes_of(rows[1].inputs)
    rows = rows if is_unlike else run.alike_rows[:2]
    if largest > 2 and len(run.alike_rows) > 3 and not run.settings.mixes_rows:
        second = [rows[1], *run.alike_rows[2:4]][: largest - 1]
        if all(shapes_of(row.inputs) == shapes_of(rows[0].inputs) for row in second):
            rows = [rows[0], run.call_rows(stack([row.inputs for row in second]), len(second))]
    are_unlike = len(rows) > 1 and (is_unlike or (largest and row_count(rows[1].inputs) > 1))
    if are_unlike and _call_held(run, rows, names, has_unlike_texts=is_unlike):
        check.notes.append("Requests with unlike rows were merged too.")


def _check_without_batcher(run: ModelRun, names: Sequence[str], check: Check) -> None:
    if not run.host.is_ours:
        return
    control, request = run.caller.server.control, run.example.inputs
    batched = run.call(request)
    steady = run.call(request).parameters.items() & batched.parameters.items()
    try:
        control.turn_batching_off(run.model.name, run.host.load_timeout(run.model))
    except Unsupported:
        return
    try:
        plain = run.call(request)
        again = run.call(request).parameters.items() & plain.parameters.items()
    finally:
        run.host.restart()
    try:
        run.assert_same(batched, plain, names, "other")
        assert_same_parameters(dict(steady), dict(again))
    except CheckFailed as failure:
        failure.observed = f"With batching on, the answer is another. {failure.observed}"
        failure.evidence = failure.evidence or batched.exchange
        failure.cause = (
            "The batcher splits each output along axis 0, and each of its parameters by place, as "
            "if it had one entry for each request."
        )
        failure.fix = "Return such a value as an output with one row for each row of the input."
        if failure.symptom == "wrong values":
            failure.cause += " Or else the model's weights are drawn anew at each load."
        raise
    check.notes.append("With batching off, the answer is the same.")


def _check_lengths(run: ModelRun, names: Sequence[str], check: Check) -> None:
    """Requests of unlike lengths share a batch only where the config allows a ragged one."""
    # With no batch axis, axis 0 is the one along which requests are joined.
    skipped = not run.signature.max_batch
    variable = [spec for spec in run.signature.inputs if -1 in spec.shape[skipped:]]
    if not variable:
        return
    rows = list(islice(run.answers_to(run.inputs.lengths_like(run.example)), ROWS))
    rows = rows[: run.signature.max_batch or None]
    if any(spec.ragged for spec in variable):
        if len(rows) < 2:
            raise NotRun(f"{run.model.name} takes ragged batches. Give it samples of two lengths.")
        if not _call_held(run, rows, names):
            raise NotRun(f"The server merged no requests of unlike lengths to {run.model.name}.")
        check.notes.append("Requests of unlike lengths were merged too.")
    elif len(rows) > 1 and not _call_at_once(run, rows, names, 1):
        apart = f"Requests whose {variable[0].name} differs in shape are not merged"
        if run.signature.waits:
            check.warnings.append(
                f"{apart}, though each waits for a batch: the input lacks allow_ragged_batch. Pad "
                "the requests to a few lengths, or set that. A graph must then take the input "
                "flat, with the shape [-1]."
            )
        else:
            check.notes.append(f"{apart}: it lacks allow_ragged_batch.")


def _call_held(
    run: ModelRun, rows: Sequence[Answer], names: Sequence[str], *, has_unlike_texts: bool = False
) -> bool:
    """With the batcher made to wait for all of them, where the server is ours to change."""
    call = partial(_call_at_once, run, names=names, has_unlike_texts=has_unlike_texts)
    if not run.host.is_ours:
        return call(rows, rounds=_ROUNDS)
    has_statistics = run.server.claims("statistics")
    # A batcher with statistics counts rows, and one without counts requests.
    count = sum(row_count(row.inputs) for row in rows) if has_statistics else len(rows)
    with run.host.holding_batches(run.model, count, HOLD_S):
        began = time.monotonic()
        try:
            # Each would have waited all that time, had it not filled a batch with the others.
            merged = call(rows, rounds=1)
            return merged or (
                not has_statistics and time.monotonic() - began < HOLD_S + run.time_for(len(rows))
            )
        except CheckFailed as failure:
            if failure.symptom != "wrong values":
                raise
        # This is another load of the model, whose weights may be drawn anew.
        return (
            call([run.call(row.inputs, extra_s=HOLD_S) for row in rows], rounds=1)
            or not has_statistics
        )


def _call_at_once(
    run: ModelRun,
    rows: Sequence[Answer],
    names: Sequence[str],
    rounds: int,
    *,
    has_unlike_texts: bool = False,
) -> bool:
    """True if the server's statistics show that it merged some of the requests."""
    caller, name = run.caller, run.model.name
    merges = run.signature.merges
    extra_s = run.time_for(len(rows)) + HOLD_S
    before = (
        caller.server.statistics(name) if merges and caller.server.claims("statistics") else None
    )
    for _ in range(rounds):
        calls = [in_background(partial(caller, row.inputs, extra_s=extra_s)) for row in rows]
        errors = [call.exception() for call in calls]
        for error in filter(None, errors):
            if is_shed(error):
                continue
            if isinstance(error, CheckFailed):
                among = f"A request that is answered alone fails among {len(rows)} at once."
                error.observed = f"{among} {error.observed}"
            raise error
        pairs = [
            run.without_padding(call.result(), row)
            for call, row, error in zip(calls, rows, errors, strict=True)
            if error is None
        ]
        run.padded_by_others.update(
            name
            for call, row, error in zip(calls, rows, errors, strict=True)
            if error is None
            for name in _longer_outputs(call.result(), row)
        )
        if not pairs:
            raise NotRun(f"The queue of {name} turned every concurrent request away.")
        observed = f"Among {len(rows)} callers at once, one got another answer than alone."
        compared = [
            each for each in names if not (merges and is_among(each, run.settings.mixes_rows))
        ]
        if not compared:
            raise Unsupported(
                "The settings declare that it mixes rows, and the server merges them."
            )
        assert_agree(
            run, pairs, compared, "other", observed, *_likely(run, pairs, has_unlike_texts)
        )
    if before is None:
        return False
    after = caller.server.statistics(name)
    largest = max(row_count(row.inputs) for row in rows) if run.signature.max_batch else 1
    return any(
        size > largest and count > before.batch_sizes.get(size, 0)
        for size, count in after.batch_sizes.items()
    )


def _longer_outputs(got: Answer, alone: Answer) -> Iterator[str]:
    for new, old in zip(got.responses[:1], alone.responses, strict=False):
        yield from (name for name in new.keys() & old.keys() if new[name].size > old[name].size)


def _likely(
    run: ModelRun, pairs: Sequence[tuple[Answer, Answer]], has_unlike_texts: bool
) -> tuple[str, str]:
    """The cause and the fix, should these callers' answers be wrong."""
    if run.signature.max_batch and any(
        row_count(got.responses[0]) != row_count(alone.responses[0])
        for got, alone in pairs
        if got.responses and alone.responses
    ):
        return "The merged result is not split by each request's own rows.", SPLIT_BY_ROWS
    shapes = [
        {name: array.shape[1:] for name, array in alone.inputs.items()} for _, alone in pairs[:2]
    ]
    if has_unlike_texts or shapes[0] != shapes[-1]:
        cause = "Likely the padding that evens out the lengths reaches the result."
        return cause, "Mask the padding."
    if run.signature.sequence_id:
        cause = "Likely sequences share their state."
        return cause, "Keep the state by each request's correlation id."
    return (
        "Likely the model mixes the requests of a batch, returns their responses out of order, "
        "or keeps state that callers share.",
        "Compute each row by itself.",
    )
