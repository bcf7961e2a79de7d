"""What a side of a gate failed to run."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import area_of
from pytest_servecheck.gate.checks import has_run, is_broken, why
from pytest_servecheck.gate.sides import ABSENT, Side, version_of
from pytest_servecheck.report.records import OUTPUTS, Result, is_about_one_model

# What the candidate lacks, by rule, case and model.
_Lacks = dict[tuple[str, str, str | None], str]


def absent_results(baseline: Side, candidate: Side) -> Iterator[Result]:
    """One for each check that a verdict needs, and that the candidate lacks."""
    lacks = {**_comparisons_not_selected(baseline, candidate), **_gone(baseline, candidate)}
    for (rule, case, model), what in lacks.items():
        yield Result(
            target=candidate.target.spec,
            rule=rule,
            case=case,
            model=model,
            outcome=Outcome.NOT_RUN,
            message=f"{ABSENT} {what}.",
        )


def _gone(baseline: Side, candidate: Side) -> _Lacks:
    served = {each.model for each in candidate.results.values() if area_of(each.rule) == "model"}
    lacks: _Lacks = {}
    for selector, old in baseline.results.items():
        is_due = has_run(old) or old.rule == OUTPUTS
        if not is_due or selector in candidate.results or not candidate.selected.keeps(old):
            continue
        if area_of(old.rule) == "model" and old.model not in served:
            lacks[old.rule, old.case, old.model] = f"the model {old.model}"
        elif not is_about_one_model(old):
            lacks[old.rule, old.case, old.model] = "this check"
        elif not _goes_by_another_case(old, baseline, candidate):
            version = version_of(old)
            what = f"version {version} of {old.model}" if version else "this check"
            lacks[old.rule, old.case, old.model] = what
    return lacks


def _goes_by_another_case(old: Result, baseline: Side, candidate: Side) -> bool:
    """A case names its version only on a side that serves several."""
    assert old.model
    if version := version_of(old):
        defaults = {side.default_version(old.model) for side in (baseline, candidate)}
        return defaults == {version} and f"{old.rule}:{old.model}" in candidate.results
    return candidate.counterpart(old) is not None and old.rule != OUTPUTS


def _comparisons_not_selected(baseline: Side, candidate: Side) -> _Lacks:
    """A model of which any check was selected is SAFE only once it is compared."""
    due = set()
    for result in filter(is_about_one_model, candidate.results.values()):
        due.add((result.case, result.model))
        if stands_as_default(result, baseline):
            due.add((result.model or "", result.model))
    return {
        (OUTPUTS, case, model): f"the check {OUTPUTS}:{case} among those selected"
        for case, model in sorted(due)
        if f"{OUTPUTS}:{case}" not in candidate.results
    }


def stands_as_default(result: Result, baseline: Side) -> bool:
    """It is of a new version, which is compared as what a caller now gets by default."""
    recording, old = result.recording, baseline.counterpart(result)
    if not (recording and old and result.model) or old.case == result.case:
        return False
    version = version_of(result)
    return recording.default_version == version not in ("", baseline.default_version(result.model))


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
