"""The user's model gives the answers that the user knows to be right."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from pytest_servecheck.conformance.model.support import ISSUES, outputs_of, replayed
from pytest_servecheck.conformance.support import expect, rule
from pytest_servecheck.core.compare import preview
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import Array, Tensors, datatype_of
from pytest_servecheck.core.text import counted
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.report.basis import NO_VALUES
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.failures import Failures
from pytest_servecheck.user_models.inputs import Example
from pytest_servecheck.user_models.labels import read_labels
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.reference import Reference, ReferenceBroke, misreadings
from pytest_servecheck.user_models.request_changes import RequestChanges
from pytest_servecheck.user_models.signature import bad_setting
from pytest_servecheck.user_models.traffic import Traffic

_COMPARE = (
    "Compare the model's files, and the preparation of its inputs, with those that gave the "
    "expected values. If the difference is acceptable, set 'compare'."
)


@rule("model.expected", source=f"{ISSUES}/4269", risk="none")
def test_outputs_are_as_expected(runs: ModelRuns, model: UserModel, version: str) -> None:
    """The outputs equal those that the samples expect, and lie in their ranges."""
    run = runs.of(model, version)
    ranges = {name: own.range for name, own in run.settings.outputs.items() if own.range}
    traffic = replayed(runs, run)
    if not (ranges or traffic.has_expected):
        raise NotRun(
            f"{NO_VALUES} Give a model's samples an 'expected' file, or its outputs a 'range'."
        )

    wanted = {*ranges}
    with Failures() as failures:
        for answer, name, values in outputs_of(runs, run, list(ranges)):
            with failures.part(f"in {name}"):
                _assert_in_range(name, values, ranges[name], answer)
        if traffic.has_expected:
            with failures.part():
                wanted |= _assert_all_as_expected(runs, run, traffic)
    if skipped := wanted & run.faulty:
        raise NotRun(f"{model.label(version)} has failed already in {', '.join(sorted(skipped))}.")


@rule("model.reference", source=f"{ISSUES}/4269", risk="none")
def test_outputs_equal_the_reference(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Each sample and generated input gets the answer that the user's reference gives."""
    run = runs.of(model, version)
    if not model.settings.reference:
        raise Unsupported("The settings name no 'reference'.")
    truth = Reference(model.settings.reference)
    samples = (each for each in replayed(runs, run) if each.answer.responses)
    further = (*run.rows, *run.varied.with_known_words, *run.varied.short_and_long)
    labelled = [(each.label, answer) for each, answer in run.answered if each.recipe]
    labelled += [("a generated input", answer) for answer in further]
    labelled += [(variant.label, answer) for variant, answer in run.varied.answers]

    compared, broke = 0, []
    names: set[str] = set()
    for label, answer, is_sample in chain(
        ((each.example.label, each.answer, True) for each in samples),
        ((label, answer, False) for label, answer in labelled),
    ):
        served = {name: array for each in answer.responses for name, array in each.items()}
        try:
            right = truth(answer.inputs, served)
        except ReferenceBroke as error:
            broke.append(f"The reference {truth.label} broke on {label}: {error}")
            if is_sample:
                raise bad_setting(broke[-1]) from None
            continue
        for name in right.keys() - names:
            run.comparer.require_able_to_fail(name, [right[name]])
        names |= right.keys()
        try:
            _assert_as_reference(run, truth, answer, right)
        except CheckFailed as failure:
            failure.observed = f"For {label}: {failure.observed}"
            raise
        compared += 1
    if not compared:
        raise bad_setting(broke[0], "Mend it, or give the model a sample that it takes.")
    if skipped := names & run.faulty:
        raise NotRun(f"{model.label(version)} has failed already in {', '.join(sorted(skipped))}.")
    check.notes.append(f"{counted(compared, 'answer')} agree in {', '.join(sorted(names))}.")
    if broke:
        check.notes.append(f"{counted(len(broke), 'input')} had no truth. {broke[0]}")


def _assert_in_range(name: str, values: Array, bounds: tuple[float, float], answer: Answer) -> None:
    __tracebackhide__ = True
    low, high = bounds
    numbers = values.astype(np.float64) if datatype_of(values) != "BYTES" else np.array(np.inf)
    outside = values[(numbers < low) | (numbers > high)]
    observed = f"{name} has {preview(outside)}, outside its range of {low:g} to {high:g}."
    expect(not outside.size, "out of range", observed, answer.exchange)


def _assert_all_as_expected(runs: ModelRuns, run: ModelRun, traffic: Traffic) -> set[str]:
    """Returns the outputs that some sample expects."""
    __tracebackhide__ = True
    labels = read_labels(run.signature, run.host.group(run.model))
    changes, names = RequestChanges("expected", run.settings, (labels, labels)), set[str]()
    try:
        with Failures() as failures:
            for each in traffic:
                if not ((expected := each.example.expected) and each.answer.responses):
                    continue
                names |= expected.keys()
                old = replace(each.logged, responses=[expected])
                new = replace(each.logged, responses=[_whole(run, each.answer, list(expected))])
                with failures.part():
                    try:
                        explain = not failures.has_any
                        _assert_as_sample_expects(run, each.example, each.answer, explain=explain)
                    except CheckFailed as failure:
                        changes.add(old, new, list(failure.extent))
                        raise
                    changes.add(old, new)
    except CheckFailed as failure:
        if changes.changed and changes.compared > 1 and failure.symptom != "bad setting":
            runs.by_request = found = changes.summary(each.example.inputs for each in traffic)
            failure.discreetly = "\n".join([found.sentence(), *found.lines()])
            failure.observed = f"{found.sentence()}\n{failure.observed}"
            failure.evidence = "\n".join(found.lines())
        raise
    return names


def _assert_as_sample_expects(
    run: ModelRun, sample: Example, answer: Answer, *, explain: bool
) -> None:
    __tracebackhide__ = True
    assert sample.expected
    names = [name for name in sample.expected if name not in run.faulty]
    for name in names:
        run.comparer.require_able_to_fail(name, [sample.expected[name]])
    try:
        _assert_expected(run, answer, sample.expected, names)
    except CheckFailed as failure:
        if explain and failure.symptom != "bad setting":
            failure.observed = f"For {sample.label}: {failure.observed}"
            cause, fix = _why_unexpected(run, sample, names)
            failure.cause, failure.fix = cause or failure.cause, fix or failure.fix or _COMPARE
        raise


def _assert_expected(run: ModelRun, answer: Answer, expected: Tensors, names: list[str]) -> None:
    __tracebackhide__ = True
    joined = Answer(answer.inputs, [_whole(run, answer, names)], answer.exchange)
    run.assert_same(joined, Answer({}, [expected], ""), names, "other")


def _whole(run: ModelRun, answer: Answer, names: list[str]) -> Tensors:
    """A stream's responses are joined along axis 0. Of a sequence, the first response counts."""
    whole = dict(answer.responses[0]) if answer.responses else {}
    if run.signature.decoupled and not run.signature.sequence_id:
        for name in names:
            if parts := [each[name] for each in answer.responses if name in each]:
                is_even = len({part.shape[1:] for part in parts}) == 1
                whole[name] = np.concatenate(parts) if is_even else parts[-1]
    return whole


def _why_unexpected(run: ModelRun, sample: Example, names: list[str]) -> tuple[str, str]:
    """A swap of two inputs is named only if undoing it gives the expected values."""
    assert sample.expected
    for (one, first), (other, second) in combinations(sample.inputs.items(), 2):
        if (first.dtype, first.shape) == (second.dtype, second.shape):
            with suppress(CheckFailed):
                answer = run.call({**sample.inputs, one: second, other: first})
                _assert_expected(run, answer, sample.expected, names)
                return (
                    f"The inputs {one} and {other} are swapped: sent the other way round, they "
                    "give the expected values.",
                    "Bind each input to its own argument. TorchScript goes by the __N in its name.",
                )
    return "", ""


def _assert_as_reference(run: ModelRun, truth: Reference, answer: Answer, right: Tensors) -> None:
    __tracebackhide__ = True
    names = [name for name in right if name not in run.faulty]
    try:
        _assert_expected(run, answer, right, names)
    except CheckFailed as failure:
        if failure.symptom != "bad setting":
            failure.observed = f"It differs from {truth.label}. {failure.observed}"
            for misread, cause, fix in misreadings(answer.inputs):
                with suppress(CheckFailed, ReferenceBroke):
                    _assert_expected(run, answer, truth(misread, right), names)
                    failure.cause = f"{cause}: given that, the reference gives the same answer."
                    failure.fix = fix
                    break
            failure.fix = failure.fix or _COMPARE
        raise
