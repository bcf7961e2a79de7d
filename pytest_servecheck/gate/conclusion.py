"""Turn what a gate found, check by check, into its verdict. This reads no settings or tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel

from pytest_servecheck.core.gate_settings import Acceptance
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate import stack
from pytest_servecheck.gate.acceptances import Acceptances
from pytest_servecheck.gate.backends import unused_warnings
from pytest_servecheck.gate.changes import enter_changes
from pytest_servecheck.gate.checks import Finding, has_run
from pytest_servecheck.gate.coverage import side_errors
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.gate.speed import Untimed
from pytest_servecheck.report.basis import basis_lines
from pytest_servecheck.report.gate_records import Difference, Verdict
from pytest_servecheck.report.records import OUTPUTS, Result
from pytest_servecheck.report.under_load import under_load_lines


class Findings(BaseModel):
    """Those of several shards add up to the whole run's."""

    # By selector: how the check changed, and that in words.
    checks: dict[str, tuple[Finding, Difference]] = {}
    # Of the models that were not timed in turns. Each case comes with the reason.
    slower: list[Difference] = []
    speed_warnings: list[str] = []
    untimed: list[tuple[str, str]] = []
    # The user's acceptances, each with whether a check has used it.
    acceptances: list[tuple[Acceptance, bool]] = []


@dataclass(frozen=True)
class Conclusion:
    baseline: Side
    candidate: Side
    # The candidate's as judged, with one for each check that it lacks.
    results: Sequence[Result]
    findings: Findings

    def verdict(self) -> Verdict:
        verdict = self._blank()
        verdict.errors = side_errors(self.baseline, self.candidate)
        if self.baseline.has_started and self.candidate.has_started:
            self._enter_checks(verdict)
            self._enter_whole(verdict)
        verdict.safe = not (verdict.errors or verdict.blocking)
        return verdict

    def part_of_verdict(self, shard: str) -> Verdict:
        """What these checks show by themselves. It is never safe."""
        verdict = self._blank()
        verdict.shard = shard
        self._enter_checks(verdict)
        self._enter_speed(verdict)
        return verdict

    def _blank(self) -> Verdict:
        return Verdict(
            baseline=self.baseline.target.spec,
            target=self.candidate.target.spec,
            safe=False,
            models_compared=0,
            models=len({each.model for each in self.results if each.rule == OUTPUTS}),
        )

    def _found(self, result: Result) -> Finding:
        return self.findings.checks[result.selector][0]

    def _enter_checks(self, verdict: Verdict) -> None:
        for result in self.results:
            self._enter(result, verdict)
        due = (each for each in self.results if each.rule == OUTPUTS)
        left_out = {each.model for each in due if not self._found(each).is_compared}
        verdict.models_compared = verdict.models - len(left_out)

    def _enter(self, result: Result, verdict: Verdict) -> None:
        found, said = self.findings.checks[result.selector]
        for objection in found.objections:
            self._object_to(objection, verdict)
        verdict.warnings += [f"{said.case or said.rule}: {text}" for text in found.warnings]
        old = self.baseline.counterpart(result)
        for text in result.warnings:
            news = "New on the candidate: " * bool(old and not old.warnings)
            verdict.warnings.append(f"{result.selector}: {news}{text}")
        if found.blocks:
            (verdict.accepted if said.reason else verdict.blocking).append(said)
        elif found.change == "fixed":
            verdict.fixed.append(said)
        elif result.outcome is Outcome.FAILED and not found.unused_backends:
            verdict.still_failing.append(said)
        elif found.change == "new" and old and has_run(old) and old.outcome is not result.outcome:
            verdict.backend_differences.append(said)

    def _enter_speed(self, verdict: Verdict) -> None:
        for objection in self.findings.slower:
            self._object_to(objection, verdict)
        verdict.warnings += self.findings.speed_warnings

    def _enter_whole(self, verdict: Verdict) -> None:
        baseline, side, results = self.baseline, self.candidate, list(self.results)
        old, new = baseline.target, side.target
        for loss in stack.losses(old, new):
            self._object_to(loss, verdict)
        self._enter_speed(verdict)
        verdict.under_load = under_load_lines(results)
        verdict.basis = basis_lines(results)
        verdict.release_changes = stack.release_changes(old, new)
        untimed = Untimed()
        for case, reason in self.findings.untimed:
            untimed.reasons.setdefault(reason, []).append(case)
        verdict.holds_for = [*stack.holds_for(baseline, side), *untimed.holds_for]
        enter_changes(baseline, side, verdict)
        fresh = [each for each in results if each.change == "new" and not each.blocks]
        fresh = [each for each in fresh if not has_run(baseline.counterpart(each))]
        if rules := sorted({each.rule for each in fresh if each.outcome is Outcome.KNOWN}):
            verdict.warnings.append(
                "The candidate has known defects in checks that the baseline did not run, "
                f"so they may be regressions: {listed(rules)}."
            )
        verdict.warnings += [
            f"The acceptance of {each} matches nothing. Remove it, or check its spelling."
            for each, is_used in self._acceptances.usage()
            if not is_used and (each, True) not in self.findings.acceptances
        ]
        spared = [(name, r.rule) for r in results for name in self._found(r).unused_backends]
        verdict.warnings += unused_warnings(stack.with_backends_to_keep(old, new), new, spared)
        lacks = {each.case: own for each in results if (own := self._found(each).lacks)}
        verdict.holds_for += stack.limits(baseline, side, lacks)

    def _object_to(self, objection: Difference, verdict: Verdict) -> None:
        said = objection.model_copy(update={"reason": self._acceptances.reason(objection)})
        (verdict.accepted if said.reason else verdict.blocking).append(said)

    @cached_property
    def _acceptances(self) -> Acceptances:
        return Acceptances(list(dict(self.findings.acceptances)), {})
