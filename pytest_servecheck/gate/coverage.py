"""What a side of a gate failed to run."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import area_of
from pytest_servecheck.gate.checks import has_run, is_broken, why
from pytest_servecheck.gate.sides import ABSENT, Side
from pytest_servecheck.report.records import Result
from pytest_servecheck.user_models.recorder import OUTPUTS


def absent_results(baseline: Side, candidate: Side) -> Iterator[Result]:
    """One for each selected check of the baseline's that the candidate lacks."""
    served = {each.model for each in candidate.results.values() if area_of(each.rule) == "model"}
    for selector, old in baseline.results.items():
        is_due = has_run(old) or old.rule == OUTPUTS
        if is_due and selector not in candidate.results and candidate.selected.keeps(old):
            is_gone = area_of(old.rule) == "model" and old.model not in served
            lacks = f"the model {old.model}" if is_gone else "this check"
            yield Result(
                target=candidate.target.spec,
                rule=old.rule,
                case=old.case,
                model=old.model,
                outcome=Outcome.NOT_RUN,
                message=f"{ABSENT} {lacks}.",
            )


def side_errors(baseline: Side, candidate: Side) -> list[str]:
    """Why no comparison of the two can be trusted."""
    return [*_errors(baseline, "baseline", candidate), *_errors(candidate, "candidate", candidate)]


def _errors(side: Side, role: str, candidate: Side) -> Iterator[str]:
    name = f"The {role}, {side.target.spec},"
    results = [each for each in side.results.values() if candidate.selected.keeps(each)]
    broken = [each for each in results if is_broken(each)]
    if not side.has_started:
        yield f"{name} did not start{why(broken[0]) if broken else '.'}"
    elif not side.finished:
        yield f"{name} did not finish its checks."
    elif not any(each.exercised for each in results):
        yield f"{name} exercised none of the selected checks."
    elif broken and side is not candidate:
        yield f"{name} has checks that broke, first {broken[0].selector}{why(broken[0])}"
