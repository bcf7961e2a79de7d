"""The user's model gives answers that look sound, and that depend on its inputs."""

from __future__ import annotations

from contextlib import suppress

from pytest_servecheck.conformance.model.support import ISSUES, telling_answers
from pytest_servecheck.conformance.support import rule
from pytest_servecheck.core.compare import preview
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.core.text import counted
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.contents import oddities, squashed_twice
from pytest_servecheck.user_models.influence import Influence
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.relations import odd_relations

_FIRST_ELEMENT = "https://github.com/triton-inference-server/tensorrtllm_backend/issues/65"


@rule("model.content", source=f"{ISSUES}/6354; {_FIRST_ELEMENT}", risk="none")
def test_answers_look_sound(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """No answer holds its input as b'...', garbled text, or a file that is cut off.

    What a sound model could give too is a warning, and so is an input that nothing depends on.
    """
    run = runs.of(model, version)
    if not run.outputs:
        raise run.nothing_left()
    answers = [*telling_answers(runs, run), *run.rows, *run.varied.short_and_long]
    answers += [answer for variant, answer in run.varied.answers if variant.kind != "number"]

    found = list(oddities(answers, run.outputs))

    check.warnings += [f"{o.observed} {o.cause} {o.fix}" for o in found if not o.is_proof]
    if proofs := [each for each in found if each.is_proof]:
        first = proofs[0]
        failure = CheckFailed(
            "wrong content",
            first.observed,
            cause=first.cause,
            evidence=first.answer.exchange,
            fix=first.fix,
        )
        failure.extent = {each.output: 1.0 for each in proofs}
        raise failure
    check.notes.append(f"Looked at {counted(len(answers), 'answer')}.")
    with suppress(NotRun, Unsupported):
        names = run.steady_outputs([])
        check.warnings += squashed_twice(
            [*answers, *(answer for _, answer in run.varied.answers)], names
        )
        check.warnings += odd_relations(run, names)
        _warn_of_what_is_unused(run, check)


def _warn_of_what_is_unused(run: ModelRun, check: Check) -> None:
    """Only warnings, since a sound model may ignore an input."""
    names = run.steady_outputs([])
    if run.faulty or len(names) < len(run.outputs):
        # An input may reach only what is not compared.
        return
    influence = Influence(run, names)
    specs = [spec for spec in run.signature.inputs if spec.name in run.varied.variety.row]

    matters = {spec.name: influence.matters(spec.name) for spec in specs}

    used = [name for name, does in matters.items() if does]
    unused = [name for name, does in matters.items() if does is False]
    has_others = run.tells_apart([run.answer, *(answer for _, answer in run.varied.answers)], names)
    if unused and not (used or has_others):
        name, values = next(iter(run.answer.responses[0].items()))
        check.warnings.append(
            f"Every input got the same answer: {name} is {preview(values, 4)}. Unless they all "
            "lie outside its domain, the model ignores its input, is saturated, returns a stale "
            "result, or hides an error behind a default. Give it two samples that it answers "
            "differently."
        )
    elif used and (unused := [name for name in unused if name not in influence.refusing]):
        check.warnings.append(
            f"No output changed with {', '.join(unused)}, though one did with {used[0]}. Unless "
            "it has no effect on such requests, it is never read, or another is read in its place."
        )
    # Trees over a table that was read from their file may well split on its first column alone.
    lists = [spec for spec in specs if run.signature.declares_inputs and _is_a_list(run, spec)]
    for spec in (spec for spec in lists if spec.name in used):
        if influence.matters(spec.name, but_first=True) is False:
            check.warnings.append(
                f"No output depends on any element of {spec.name} but the first, of "
                f"{run.varied.variety.row[spec.name].size}. Likely the code reads [0] where it "
                "should loop over them all."
            )
    if used:
        check.notes.append(f"The answer changes with {', '.join(used)}.")


def _is_a_list(run: ModelRun, spec: TensorSpec) -> bool:
    """Several values, as against a mask or a sequence of states whose first sums it up."""
    array = run.varied.variety.row[spec.name]
    return array.size > 1 and "mask" not in spec.name.lower() and array.squeeze().ndim == 1
