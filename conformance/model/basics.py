"""The user's model has sound files, loads, and answers as it declares."""

from __future__ import annotations

import numpy as np

from pytest_servecheck.conformance.model.support import (
    CONFIGURATION,
    ISSUES,
    judge_findings,
    outputs_of,
    replayed,
    telling_answers,
)
from pytest_servecheck.conformance.support import TRITON_DOCS, expect, rule
from pytest_servecheck.core.compare import preview
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import FLOATS
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.sequences import new_sequence
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.comparison import describe_noise
from pytest_servecheck.user_models.declarations import Breaches, breach_failure, breaches_of
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.model_runs import ModelRuns


@rule("model.files", source=f"{TRITON_DOCS}/user_guide/model_repository.md", risk="none")
def test_files_are_sound(runs: ModelRuns, model: UserModel, check: Check) -> None:
    """The model's files are whole, agree with each other, and suit the release."""
    judge_findings(runs.inspect(model), check)


@rule("model.loads", source=f"{TRITON_DOCS}/user_guide/model_management.md", risk="none")
def test_model_loads(runs: ModelRuns, model: UserModel, check: Check) -> None:
    """The model loads, with what it depends on, and each served version is READY."""
    server = runs.loaded(model)

    for version in model.versions:
        health = server.client().model_ready(model.name, version)
        observed = f"The load returned, and {model.label(version)} is not ready."
        expect(health, "not ready", observed, health.status)
    if unasked := ", ".join(f'"{name}"' for name in server.spec.unasked):
        check.warnings.append(
            f"The code imports {unasked}, so servecheck installed the newest that fits. The "
            f"server that you deploy needs the same. Give its versions: requirements = [{unasked}]."
        )
    seconds = runs.host.load_seconds.get(model.name)
    check.notes.append(f"Loaded in {seconds:.1f} s." if seconds else "It was loaded already.")


@rule("model.answers", source=f"{ISSUES}/4042", risk="none")
def test_model_answers(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """The model answers a real request: each sample, or else a plausible input."""
    run = runs.of(model, version)

    if run.signature.sequence_id:
        # A request that both starts and ends a sequence takes a path of its own.
        run.call(run.example.inputs, steps=1)
    count = replayed(runs, run).count
    if count > len(run.answered) or run.inputs.spared:
        every = f"all {count:,} samples" if count > 1 else "the sample"
        check.notes.append(f"Answered {every}. The costly checks get these:")
    if any(sample.chosen for sample in run.settings.samples):
        check.warnings.append("Only the samples that --servecheck-request names were sent.")
    for example, _ in run.answered:
        shapes = [f"{name} {list(array.shape)}" for name, array in example.inputs.items()]
        check.notes.append(f"Answered {example.label}: {', '.join(shapes)}.")
    if run.refusals:
        check.notes.append(f"Before that it refused {len(run.refusals)} other guesses.")


@rule("model.as-declared", source=f"{CONFIGURATION}#inputs-and-outputs", risk="none")
def test_outputs_are_as_declared(runs: ModelRuns, model: UserModel, version: str) -> None:
    """The reply has each output, with the datatype and shape that are declared for it."""
    run = runs.of(model, version)
    signature = run.signature
    has_shapes = any(own.shape is not None for own in run.settings.outputs.values())
    if not (signature.declares_outputs or has_shapes):
        raise Unsupported("The model declares no outputs, and its settings give no 'shape'.")

    breaches: Breaches = {}
    evidence = ""
    for answer in telling_answers(runs, run):
        breaches |= breaches_of(answer, signature, run.settings)
        evidence = evidence or answer.exchange * bool(breaches)
    if breaches:
        run.faulty |= breaches.keys()
        raise breach_failure(breaches, evidence)


@rule("model.no-nan", source=f"{ISSUES}/4842", risk="none")
def test_no_surprise_nan(runs: ModelRuns, model: UserModel, version: str) -> None:
    """An ordinary input gives no NaN."""
    run = runs.of(model, version)
    floats = [spec.name for spec in run.signature.outputs if spec.datatype in FLOATS]
    names = [name for name in floats if not run.settings.output(name).allow_nan]
    if not names:
        raise Unsupported("The model has no float output that must be free of NaN.")

    found = list(outputs_of(runs, run, names))
    if not found:
        raise run.nothing_left()
    for answer, name, values in found:
        if count := int(np.isnan(values.astype(np.float64)).sum()):
            run.faulty |= {each for _, each, array in found if np.isnan(array.astype(float)).any()}
            generated = (
                "Unless the generated input lies outside its domain, the"
                if run.example.recipe
                else "The"
            )
            raise CheckFailed(
                "NaN",
                f"{name} has NaN in {count} of {values.size} values.",
                cause=f"{generated} model has bad weights, or overflows, or divides by zero.",
                evidence=f"{answer.exchange}\nreceived  {preview(values)}",
                fix="Mend the model, or give it a sample or a 'range' for its inputs. If NaN is "
                "meant, set 'allow-nan' for the output.",
            )


@rule("model.repeatable", source=f"{ISSUES}/7053", risk="none")
def test_same_request_agrees(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """The same request gets the same answer, but for rounding."""
    run = runs.of(model, version)
    run.require_no_cache()

    for failure in run.uncomparable.values():
        run.faulty |= run.uncomparable.keys()
        raise failure
    for failure in run.unsteady.values():
        run.faulty |= run.unsteady.keys()
        failure.extent = {k: v for each in run.unsteady.values() for k, v in each.extent.items()}
        failure.observed = f"The same request got another answer. {failure.observed}"
        failure.cause = (
            f"Likely {', '.join(run.unsteady)} depends on random numbers, such as dropout that "
            "was left on, or on state that earlier requests left. Rounding does not explain it."
        )
        failure.fix = (
            "Export the model in evaluation mode, or fix its seed. If it is meant to vary, set "
            f"random = {list(run.unsteady)} in its settings."
        )
        raise failure
    names = run.steady_outputs(check.notes)
    check.notes += describe_noise("between repeats", run.repeats, names)
    if run.signature.follows_id:
        check.notes.append("Its answers follow the sequence's id, so each input kept one id.")


@rule("model.carry-over", source=f"{ISSUES}/7053", risk="none")
def test_nothing_carries_over(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """An answer does not depend on the request before it, such as a longer one."""
    run = runs.of(model, version)
    names = run.steady_outputs(check.notes)
    groups = {"a longer one": run.varied.short_and_long, "another": run.alike_rows[:3]}
    usable = {label: answers for label, answers in groups.items() if len(answers) > 1}
    if not usable:
        raise NotRun(f"{model.label(version)} answered one request only. Give it two samples.")

    for label, (first, *others) in usable.items():
        again = []
        for other in (first, *others):
            run.call(other.inputs)
            again.append(run.call(first.inputs))
        try:
            run.assert_all_same([(each, again[0]) for each in again[1:]], names, "same")
        except CheckFailed as failure:
            run.faulty |= failure.extent.keys()
            failure.observed = f"After {label}, a request gets another answer. {failure.observed}"
            failure.cause = (
                "Likely a buffer or other state outlives its request: it is reused without being "
                "cleared, so a stale part of the earlier request is read as this one's."
            )
            failure.fix = "Make such arrays anew for each request, or clear all of them first."
            raise
    if run.signature.sequence_id and not run.signature.decoupled:
        _assert_a_start_resets(run, names)
    check.notes.append(f"A request was repeated after {' and after '.join(usable)}.")


def _assert_a_start_resets(run: ModelRun, names: list[str]) -> None:
    """A client may use an id again, also that of a sequence which it broke off."""
    __tracebackhide__ = True
    number, request = new_sequence(), run.example.inputs
    first = run.call(request, sequence=number)
    again = [run.call(request, sequence=number)]
    if run.host.is_ours:
        run.call(request, sequence=number, ends=False)
        again.append(run.call(request, sequence=number))
    try:
        run.assert_all_same([(each, first) for each in again], names, "same")
    except CheckFailed as failure:
        failure.observed = (
            f"A sequence that uses an id again gets other answers. {failure.observed}"
        )
        failure.cause = "The state of that id is not reset when a sequence starts."
        failure.fix = "Reset the state on START, and drop it on END."
        raise
