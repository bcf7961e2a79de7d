"""Judge a candidate's results against a baseline, one at a time, and then as a whole."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.settings import Settings
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate import stack
from pytest_servecheck.gate.acceptances import Acceptances
from pytest_servecheck.gate.backends import unused_backends, unused_warnings
from pytest_servecheck.gate.changes import changed_models, enter_changes
from pytest_servecheck.gate.checks import Finding, compare_check, has_run, is_broken
from pytest_servecheck.gate.coverage import absent_results, side_errors
from pytest_servecheck.gate.hosting import allow_for_hosting
from pytest_servecheck.gate.outputs import OutputsJudge
from pytest_servecheck.gate.sides import Side, recorded_files
from pytest_servecheck.gate.speed import LATENCY, compare_timed, judge_untimed
from pytest_servecheck.gate.steps import first_step_that_differs
from pytest_servecheck.report.basis import basis_lines
from pytest_servecheck.report.failure import with_cause
from pytest_servecheck.report.gate_records import Difference, Verdict
from pytest_servecheck.report.records import OUTPUTS, SPEED, Result, TargetRecord
from pytest_servecheck.report.under_load import under_load_lines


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
        verdict = Verdict(
            baseline=self.baseline.target.spec,
            target=side.target.spec,
            safe=False,
            models_compared=0,
            models=0,
            errors=side_errors(self.baseline, side),
        )
        results, judged = list(side.results.values()), []
        if self.baseline.has_started and side.has_started:
            given = (*results, *absent_results(self.baseline, side))
            judged = [self.judge(each, side.target) for each in given]
            results = [each.result for each in judged]
            for each in judged:
                self._enter(each, verdict)
            self._enter_whole(side, results, verdict)
            spared = [(name, j.result.rule) for j in judged for name in j.found.unused_backends]
            had = stack.with_backends_to_keep(self.baseline.target, side.target)
            verdict.warnings += unused_warnings(had, side.target, spared)
            lacks = {each.result.case: each.found.lacks for each in judged if each.found.lacks}
            verdict.holds_for += stack.limits(self.baseline, side, lacks)
        compared = {each.result.selector for each in judged if each.found.is_compared}
        due = [each for each in results if each.rule == OUTPUTS]
        left_out = {each.model for each in due if each.selector not in compared}
        verdict.models = len({each.model for each in due})
        verdict.models_compared = verdict.models - len(left_out)
        verdict.safe = not (verdict.errors or verdict.blocking)
        return verdict, results

    def _with_step(self, old: Result | None, new: Result, found: Finding) -> Finding:
        """The steps of an ensemble are checked before it, so their files are known by now."""
        if not (old and old.recording and new.recording and new.recording.steps):
            return found
        if new.outcome is not Outcome.FAILED or found.change != "regressed":
            return found
        files = recorded_files(each.given for each in self._judged.values())
        changed = changed_models(self.baseline.model_files(), files)
        step = first_step_that_differs(old.recording.steps, new.recording.steps, changed)
        new.message = with_cause(new.message, step)
        return replace(found, text=f"{found.text} {step}")

    def _enter(self, judged: Judgement, verdict: Verdict) -> None:
        found, said, now = judged.found, judged.said, judged.result.outcome
        for objection in found.objections:
            self._object_to(objection, verdict)
        verdict.warnings += [f"{said.case or said.rule}: {text}" for text in found.warnings]
        old = self.baseline.counterpart(judged.result)
        for text in judged.result.warnings:
            news = "New on the candidate: " * bool(old and not old.warnings)
            verdict.warnings.append(f"{judged.result.selector}: {news}{text}")
        if found.blocks:
            (verdict.accepted if said.reason else verdict.blocking).append(said)
        elif found.change == "fixed":
            verdict.fixed.append(said)
        elif now is Outcome.FAILED and not found.unused_backends:
            verdict.still_failing.append(said)
        elif found.change == "new" and old and has_run(old) and old.outcome is not now:
            verdict.backend_differences.append(said)

    def _enter_whole(self, side: Side, results: list[Result], verdict: Verdict) -> None:
        old, new = self.baseline.target, side.target
        for loss in stack.losses(old, new):
            self._object_to(loss, verdict)
        untimed = judge_untimed(self.baseline, side, self._limits)
        for objection in untimed.objections:
            self._object_to(objection, verdict)
        verdict.warnings += untimed.warnings
        verdict.under_load = under_load_lines(results)
        verdict.basis = basis_lines(results)
        verdict.release_changes = stack.release_changes(old, new)
        verdict.holds_for = [*stack.holds_for(self.baseline, side), *untimed.holds_for]
        enter_changes(self.baseline, side, verdict)
        fresh = [each for each in results if each.change == "new" and not each.blocks]
        fresh = [each for each in fresh if not has_run(self.baseline.counterpart(each))]
        if rules := sorted({each.rule for each in fresh if each.outcome is Outcome.KNOWN}):
            verdict.warnings.append(
                "The candidate has known defects in checks that the baseline did not run, "
                f"so they may be regressions: {listed(rules)}."
            )
        verdict.warnings += [
            f"The acceptance of {each} matches nothing. Remove it, or check its spelling."
            for each in self._acceptances.idle()
        ]

    def _object_to(self, objection: Difference, verdict: Verdict) -> None:
        said = objection.model_copy(update={"reason": self._acceptances.reason(objection)})
        (verdict.accepted if said.reason else verdict.blocking).append(said)
