"""What to do after a run, in a sentence or two."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import some_of
from pytest_servecheck.report.accounts import ModelAccount, State
from pytest_servecheck.report.records import OUTPUTS, Report


def next_step(report: Report, models: Sequence[ModelAccount], *, passed: bool) -> str:
    """Empty where the run has passed, and nothing would make it say more."""
    if report.shard and passed:
        # Its headline says to merge.
        return ""
    return _after_a_pass(report, models) if passed else _after_a_failure(report, models)


def _after_a_failure(report: Report, models: Sequence[ModelAccount]) -> str:
    faults = [(model, each) for model in models for each in model.faults]
    # A model's steps were checked before it, so the first is where a fault begins.
    if others := [each for model, each in faults if not _answers_otherwise(model, each.selector)]:
        return f"Mend {others[0].selector} first."
    if any(each.errors for each in report.verdicts):
        return "Mend what the errors name, and run the gate again."
    if faults:
        names = some_of([model.name for model, _ in faults])
        return (
            f"If the new answers of {names} are meant, accept them in [[tool.servecheck.accept]]. "
            f"If not, mend {faults[0][0].name} first."
        )
    if blocking := [each for verdict in report.verdicts for each in verdict.blocking]:
        return (
            f"Look at {blocking[0].selector} first. If your callers can live with it, accept it in "
            "[[tool.servecheck.accept]]."
        )
    if not report.verdicts and (
        failed := [r for r in report.results if r.outcome is Outcome.FAILED]
    ):
        return f"Mend {failed[0].selector} first."
    if idle := [each.name for each in models if each.state is State.NOT_RUN and report.finished]:
        return f"Give {some_of(idle)} what is missing, or waive the checks."
    return "Mend the problems of the run, and repeat it."


def _after_a_pass(report: Report, models: Sequence[ModelAccount]) -> str:
    if any(each.accepted for each in report.verdicts):
        return (
            "Ship the change. Then remove what accepted it, or that will excuse the next one too."
        )
    if report.verdicts:
        guessed = [each.name for each in models if not each.basis.has_samples]
        more = f" Real requests would show more: give {some_of(guessed)} 'samples'." * bool(guessed)
        return f"Nothing blocks the change.{more}"
    if untried := [each.name for each in models if each.basis.requests and not each.basis.truths]:
        return (
            f"To catch answers that are steadily wrong, give {some_of(untried)} 'samples' with "
            "'expected' values, or gate a change with --servecheck-baseline-models=git:HEAD."
        )
    chosen = report.selected
    if models or chosen.only or chosen.rules or chosen.deselected:
        return ""
    return "Check your own models: run `servecheck init` beside them."


def _answers_otherwise(model: ModelAccount, selector: str) -> bool:
    result = model.results.get(selector)
    return bool(result and result.rule == OUTPUTS and result.drift and result.symptom)
