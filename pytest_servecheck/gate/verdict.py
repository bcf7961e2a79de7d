"""Judge a candidate's results against a baseline, one at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.settings import Settings
from pytest_servecheck.gate.acceptances import Acceptances
from pytest_servecheck.gate.backends import unused_backends
from pytest_servecheck.gate.changes import changed_models
from pytest_servecheck.gate.checks import Finding, compare_check, is_broken
from pytest_servecheck.gate.conclusion import Conclusion, Findings
from pytest_servecheck.gate.coverage import absent_results
from pytest_servecheck.gate.hosting import allow_for_hosting
from pytest_servecheck.gate.outputs import OutputsJudge
from pytest_servecheck.gate.sides import Side, recorded_files
from pytest_servecheck.gate.speed import LATENCY, compare_timed, judge_untimed
from pytest_servecheck.gate.steps import first_step_that_differs
from pytest_servecheck.report.failure import with_cause
from pytest_servecheck.report.gate_records import Difference, Verdict
from pytest_servecheck.report.records import OUTPUTS, SPEED, Result, TargetRecord


@dataclass(frozen=True)
class Judgement:
    # As the candidate gave it, and with its `change` and `blocks`.
    given: Result
    result: Result
    found: Finding
    # The change in words, with the user's reason if it is accepted.
    said: Difference


class Gate:
    def __init__(
        self, baseline: Side, candidate: str, recordings: Path, settings: Settings
    ) -> None:
        """`recordings` is the candidate's folder of saved tensors."""
        # While a live one still runs, it is replaced as its results come.
        self.baseline = baseline
        self._strict, self._limits = settings.strict, settings.max_ratio
        name = candidate if candidate in settings.targets else None
        self._models = settings.for_target(name).models
        self._recordings = recordings
        self._acceptances = Acceptances(settings.accept, self._models)
        self._judged: dict[str, Judgement] = {}

    def judge(self, result: Result, target: TargetRecord) -> Judgement:
        """A check's result may be replaced by a later one, as when its teardown fails."""
        earlier = self._judged.get(result.selector)
        if earlier and earlier.given == result:
            return earlier
        new, old = result.model_copy(), self.baseline.counterpart(result)
        found = compare_check(old, new, strict=self._strict)
        found = compare_timed(new, found)
        if new.rule == OUTPUTS:
            settings = self._models.get(new.model or "") or ModelSettings()
            outputs = OutputsJudge(self.baseline, self._recordings, self._limits)
            found = outputs.judge(old, new, found.change, target, settings)
        found = self._with_step(old, new, found)
        found = allow_for_hosting(old, new, found, target, strict=self._strict)
        if new.rule != OUTPUTS and found.blocks and not (self._strict and new.symptom):
            unused = unused_backends(old, new, target)
            found = replace(found, blocks=not unused, unused_backends=unused)
        said = Difference(rule=new.rule, case=new.case, model=new.model, text=found.text)
        if found.blocks and not is_broken(new):
            is_left_out = new.rule == OUTPUTS and not found.is_compared
            # What a caller gets by default is one of the versions, and may be accepted as that.
            alias = f"{new.model}/{new.recording.version}" if new.recording else ""
            said.reason = self._acceptances.reason(said, by_name=is_left_out, alias=alias)
            if new.rule == SPEED:
                as_latency = said.model_copy(update={"rule": LATENCY})
                said.reason = said.reason or self._acceptances.reason(as_latency)
            said.reason = said.reason or self._acceptances.waiver(new)
        new.change, new.blocks = found.change, found.blocks and not said.reason
        self._judged[result.selector] = Judgement(result, new, found, said)
        return self._judged[result.selector]

    def conclude(self, side: Side) -> tuple[Verdict, list[Result]]:
        """The verdict, and the candidate's results, with one for each check that it lacks."""
        conclusion = self.conclusion(side)
        return conclusion.verdict(), list(conclusion.results)

    def conclusion(self, side: Side, *, is_part: bool = False) -> Conclusion:
        """A part of a run may have had no need to start a side, and is judged all the same."""
        results = list(side.results.values())
        if not (is_part or (self.baseline.has_started and side.has_started)):
            return Conclusion(self.baseline, side, results, Findings())
        given = (*results, *absent_results(self.baseline, side))
        judged = [self.judge(each, side.target) for each in given]
        untimed = judge_untimed(self.baseline, side, self._limits)
        findings = Findings(
            checks={each.result.selector: (each.found, each.said) for each in judged},
            slower=untimed.objections,
            speed_warnings=untimed.warnings,
            untimed=[(case, why) for why, cases in untimed.reasons.items() for case in cases],
            acceptances=self._acceptances.usage(),
        )
        return Conclusion(self.baseline, side, [each.result for each in judged], findings)

    def _with_step(self, old: Result | None, new: Result, found: Finding) -> Finding:
        """The steps of an ensemble are checked before it, so their files are known by now."""
        if not (old and old.recording and new.recording and new.recording.steps):
            return found
        if new.outcome is not Outcome.FAILED or found.change != "regressed":
            return found
        files = recorded_files(each.given for each in self._judged.values())
        changed = changed_models(self.baseline.model_files(), files)
        new.faulty_step, step = first_step_that_differs(
            old.recording.steps, new.recording.steps, changed
        )
        new.message = with_cause(new.message, step)
        return replace(found, text=f"{found.text} {step}")
