"""A row gets the same answer alone and in a batch."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pytest_servecheck.conformance.model.support import (
    CONFIGURATION,
    HOLD_S,
    SPLIT_BY_ROWS,
    assert_agree,
    is_same,
    needs_samples,
    require_distinct,
)
from pytest_servecheck.conformance.support import rule
from pytest_servecheck.core.outcome import CheckFailed, Unsupported
from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.user_models.calls import Answer, Refusal
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.comparison import describe_noise
from pytest_servecheck.user_models.failures import Failures
from pytest_servecheck.user_models.hints import fixed_batch
from pytest_servecheck.user_models.inputs import row_of, shapes_of, stack
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.rows import ROWS
from pytest_servecheck.user_models.steps import step_that_differs

_BATCH_SIZE = f"{CONFIGURATION}#maximum-batch-size"
_UNMASKED = (
    "Likely the padding that evens out the lengths reaches the result: its mask is ignored, or "
    "there is none."
)


@rule("model.batch-axis", source=_BATCH_SIZE, risk="none")
def test_axis_0_follows_the_batch(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Batches of 1, 2 and the maximum are answered, in any order, and axis 0 follows the batch."""
    run = _batching(runs.of(model, version))

    for rows, answer in run.batches:
        for name in run.outputs:
            array = answer.responses[0].get(name)
            if array is None or array.shape[:1] != (len(rows),):
                run.faulty.add(name)
                has = "is missing" if array is None else f"has shape {list(array.shape)}"
                setting = inspector_named(run.server.target.server).batch_setting
                failure = CheckFailed(
                    "wrong shape",
                    f"For a batch of {len(rows)}, {name} {has}.",
                    cause="Likely the model was written or traced for one batch size.",
                    evidence=answer.exchange,
                    fix="Keep axis 0 variable in every output"
                    + (f", or set {setting} to 0." if setting else "."),
                )
                failure.cause = fixed_batch(run.signature) or failure.cause
                if _hands_rows_on(run, name):
                    failure.cause = (
                        "The result of a merged batch is split into one row for each request, so "
                        "a caller gets another's row."
                    )
                    failure.fix = SPLIT_BY_ROWS
                elif array is not None and is_same(run, name, array, rows[0]):
                    failure.cause += " It answers the first row only, and the others are lost."
                raise failure
    if not run.outputs:
        raise run.nothing_left()
    _assert_no_rows_dropped(run)
    check.notes.append(f"Batch sizes: {', '.join(str(len(rows)) for rows, _ in run.batches)}.")


def _assert_no_rows_dropped(run: ModelRun) -> None:
    find = _dropped_by_log if run.server.spec.hosted else _dropped_by_reload
    for how, evidence in find(run):
        raise CheckFailed(
            "wrong shape",
            f"The model returns more rows than the batch has, so {how}",
            cause="Axis 0 of that output is not the batch. The server cuts it to the batch's "
            "length, and gives no error.",
            evidence=evidence,
            fix="Give the output a batch axis of its own, or turn batching off.",
        )


def _dropped_by_log(run: ModelRun) -> list[tuple[str, str]]:
    pattern = run.server.kind.dropped_rows
    lines = pattern.finditer(run.server.log()) if pattern else ()
    return [(line["how"], line[0]) for line in lines if line["model"] == run.model.name]


def _dropped_by_reload(run: ModelRun) -> list[tuple[str, str]]:
    """A backend that drops rows in silence shows them once it takes the model not to batch."""
    if not run.host.is_ours:
        return []
    try:
        run.caller.server.control.stop_cutting_rows(
            run.model.name, run.host.load_timeout(run.model)
        )
    except Unsupported:
        return []
    try:
        answers = [
            (len(rows), run.call_rows(answer.inputs, len(rows))) for rows, answer in run.batches[:3]
        ]
    except Refusal:
        # The config is ours, so this is nothing to hold against the model.
        return []
    finally:
        run.host.restart()
    return [
        (f"a batch of {count} keeps {count} of the {len(array)} rows of {name}.", answer.exchange)
        for count, answer in answers
        for name, array in answer.responses[0].items()
        if array.shape[:1] > (count,)
    ]


@rule("model.batch-rows", source=_BATCH_SIZE, risk="none")
def test_alone_equals_batched(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """A row of a batch gets the answer that it gets alone, whatever its neighbours are."""
    run = _batching(runs.of(model, version))
    if run.signature.max_batch < 2:
        raise Unsupported("The model takes one row at a time.")
    names = run.steady_outputs(check.notes, but=run.settings.mixes_rows)

    batches = [(rows, _split(answer, len(rows))) for rows, answer in run.batches]
    # The same kernels run on the same row, so hardly any rounding can hide a neighbour's trace.
    (_, beside_one), (_, beside_another) = batches[:2]
    pairs = [pair for rows, parts in batches for pair in zip(parts, rows, strict=True)]
    changed = "A row's answer changes with the other row of its batch."
    mixes = _how_rows_mix(run, batches, names)
    neighbours = [(beside_another[0], beside_one[0])]
    pairs = [run.without_padding(part, alone) for part, alone in pairs]
    differs = "A row's answer in a batch is not its answer alone."
    with Failures() as failures:
        if not _pads(run, beside_one[0], beside_another[0], names):
            with failures.part():
                assert_agree(run, neighbours, names, "same", changed, mixes)
        with failures.part():
            assert_agree(run, pairs, names, "other", differs, mixes)
        with failures.part():
            _assert_unmoved_by_a_longer_row(run, names, check)
    require_distinct(run, [row for rows, _ in batches for row in rows[:ROWS]], names)
    check.notes += describe_noise("across batch sizes", pairs, names)


def _how_rows_mix(
    run: ModelRun, batches: Sequence[tuple[list[Answer], list[Answer]]], names: Sequence[str]
) -> str:
    """The cause, should they: by which rows are right, and whose answers the others have."""

    def has(part: Answer, alone: Answer) -> bool:
        cut = run.without_padding(part, alone)[0].responses[0]
        return all(is_same(run, name, cut[name], alone) for name in names if name in cut)

    several = [(rows, parts) for rows, parts in batches if len(rows) > 1]
    if all(has(part, rows[0]) for rows, parts in several for part in parts):
        return "Every row gets the answer to the first. Likely only row 0 is read, and repeated."
    if all(has(part, rows[-1]) for rows, parts in several for part in parts):
        return "Every row gets the answer to the last. Likely all rows share one array or variable."
    if all(
        any(has(part, row) for row in rows[:ROWS])
        for rows, parts in several
        for part in parts[:ROWS]
    ):
        return "Rows get each other's answers. Likely they are sorted or grouped, and not put back."
    longest = [(rows, parts, _with_most_words(rows)) for rows, parts in several]
    if any(at for _, _, at in longest) and all(has(ps[at], rs[at]) for rs, ps, at in longest):
        return f"The row with the longest text is always right. {_UNMASKED}"
    if all(has(parts[0], rows[0]) for rows, parts in several):
        return (
            "The first row is always right. Likely the model mixes rows from the first on: an "
            "index lacks each row's offset, or state runs along axis 0, as in a recurrent layer "
            "that takes the batch for time."
        )
    return (
        "Likely the model mixes rows: batch statistics as in training mode, a reduction or softmax "
        "over axis 0, quantisation that takes its scale from the batch, or rows out of order."
    )


def _with_most_words(rows: Sequence[Answer]) -> int:
    texts = [[each for each in row.inputs.values() if each.dtype == object] for row in rows]
    counts = [sum(len(item.split()) for each in own for item in each.flat) for own in texts]
    return counts.index(max(counts))


def _hands_rows_on(run: ModelRun, name: str) -> bool:
    """Whether, of two merged requests of two rows, one gets the other's second row."""
    rows = run.alike_rows
    if not (
        run.signature.merges and run.host.is_ours and run.signature.max_batch >= 4 <= len(rows)
    ):
        return False
    with suppress(CheckFailed, KeyError), run.host.holding_batches(run.model, 4, HOLD_S):
        pairs, caller = (rows[:2], rows[2:4]), run.caller
        requests = [stack([row.inputs for row in pair]) for pair in pairs]
        calls = [in_background(partial(caller, each, extra_s=HOLD_S)) for each in requests]
        return any(
            is_same(run, name, call.result().responses[0][name], other[1])
            for call, other in zip(calls, pairs[::-1], strict=True)
        )
    return False


def _assert_unmoved_by_a_longer_row(run: ModelRun, names: Sequence[str], check: Check) -> None:
    __tracebackhide__ = True
    rows = run.varied.short_and_long[:2]
    if not rows or shapes_of(rows[0].inputs) != shapes_of(rows[1].inputs):
        return
    for order in (rows, rows[::-1]):
        try:
            whole = run.call_rows(stack([row.inputs for row in order]), 2)
        except Refusal as refusal:
            refusal.observed = "A short and a long row are each answered alone, and not together."
            refusal.fix = "Pad the rows of a batch to one length, and mask the padding."
            raise
        parts = zip(_split(whole, 2), order, strict=True)
        pairs = [run.without_padding(part, alone) for part, alone in parts]
        try:
            assert_agree(
                run,
                pairs,
                names,
                "other",
                "A row's answer changes only beside a row of another length.",
                _UNMASKED,
                "Mask the padding, in the attention and in the pooling.",
            )
        except CheckFailed as failure:
            if step := step_that_differs(run.caller, [row.inputs for row in rows]):
                failure.cause = f"The first step whose output changes is {step}. {failure.cause}"
                failure.step = step
            raise
    check.notes.append("A short and a long row shared a batch.")


def _batching(run: ModelRun) -> ModelRun:
    signature = run.signature
    if not signature.max_batch:
        raise Unsupported("The model declares no batch axis.")
    if signature.decoupled or signature.sequence_id:
        raise Unsupported("A stream or a sequence is not answered row for row.")
    if not run.rows:
        raise needs_samples(run)
    return run


def _split(answer: Answer, count: int) -> list[Answer]:
    return [
        Answer(answer.inputs, [row_of(answer.responses[0], n)], answer.exchange)
        for n in range(count)
    ]


def _pads(run: ModelRun, one: Answer, other: Answer, names: Sequence[str]) -> bool:
    ours, theirs = shapes_of(one.responses[0]), shapes_of(other.responses[0])
    return any(ours.get(name) != theirs.get(name) for name in names)
