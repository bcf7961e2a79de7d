"""Give `model.outputs` its outcome, which only a gate can."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_servecheck.core.gate_settings import MaxRatio
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import labelled, printable
from pytest_servecheck.gate.changes import stack_changes
from pytest_servecheck.gate.checks import Finding, why
from pytest_servecheck.gate.costs import compare_costs
from pytest_servecheck.gate.coverage import stands_as_default
from pytest_servecheck.gate.models import (
    Comparison,
    changed_files,
    compare_recordings,
    signature_changes,
)
from pytest_servecheck.gate.sides import Side, version_of
from pytest_servecheck.gate.text import compare_text
from pytest_servecheck.report.gate_records import Change, Difference, Recording
from pytest_servecheck.report.records import OUTPUTS, Result, TargetRecord


class OutputsJudge:
    def __init__(self, baseline: Side, recordings: Path, limits: MaxRatio) -> None:
        self._baseline = baseline
        self._folders = (baseline.recordings, recordings)
        self._limits = limits

    def judge(
        self,
        old: Result | None,
        new: Result,
        change: Change,
        target: TargetRecord,
        settings: ModelSettings,
    ) -> Finding:
        """Gives `new` the outcome of the comparison. A model that is not compared blocks."""
        before, after = old and old.recording, new.recording
        # A check can fail once its recording is whole: the server may die of the last request.
        if not (after and after.outputs and new.outcome is Outcome.PASSED):
            changes = signature_changes(before, after) if before and after else ()
            return Finding(change, True, " ".join([f"Not compared{why(new)}", *changes]))
        if before and before.private and not before.outputs:
            reason = "The baseline was recorded with private = true, so it holds no answers."
            return _left_out(new, change, f"Not compared: {reason} Gate against a live one.")
        if not (old and before and before.outputs):
            reason = f"on the baseline{why(old)}" if old else "with the baseline, which lacks it."
            return _left_out(new, change, f"Not compared {reason}")
        if stands_as_default(new, self._baseline):
            new.message = f"It is new, and is compared as the default, in {OUTPUTS}:{new.model}."
            return Finding("new", False, new.message, is_compared=True)
        compare = compare_text if before.task or after.task else compare_recordings
        compared = compare(before, after, self._folders, settings)
        new.drift, files = compared.drift, changed_files(before, after)
        new.by_request = compared.by_request
        versions = self._changed_version(old, new)
        if compared.faults:
            cause = f"Likely: {files[0].lower()}{files[1:]}" if files else self._stack_of(target)
            compared.faults[next(iter(compared.faults))][:0] = filter(None, [versions])
            cause = "Likely: the new version computes something else." if versions else cause
            found = _regressed(new, compared, compared.cause or cause, target)
        elif compared.obstacles:
            found = _left_out(new, "same", f"Not compared: {' '.join(compared.obstacles)}")
        else:
            new.message = f"As on the baseline, in {', '.join(each.output for each in new.drift)}."
            new.message += f" {new.by_request.headline}." if new.by_request else ""
            found = Finding("same", False, new.message)
        objections, warnings = self._weigh(before, after, new)
        return replace(
            found,
            is_compared=not compared.obstacles,
            objections=objections,
            warnings=[*filter(None, ["" if compared.faults else versions]), *warnings],
            lacks=compared.lacks,
        )

    def _changed_version(self, old: Result, new: Result) -> str:
        was = version_of(old) or self._baseline.default_version(old.model or "")
        now = new.recording.version if new.recording else ""
        if not (was and now) or was == now:
            return ""
        if version_of(new):
            return f"Version {now} is new, and is compared with the baseline's default, {was}."
        return f"A caller who names no version got {was}, and now gets {now}."

    def _weigh(
        self, before: Recording, after: Recording, new: Result
    ) -> tuple[list[Difference], list[str]]:
        """Of the model's device and costs, what blocks and what is worth a look."""
        costs = list(compare_costs(before, after, self._limits))
        faults = {cost.rule: cost.text for cost in costs if cost.blocks}
        if before.device == "gpu" and after.device != "gpu":
            faults["gate.device"] = f"It ran on a GPU, and its device is now {after.device}."
        objections = [
            Difference(rule=rule, case=new.case, model=new.model, text=text)
            for rule, text in faults.items()
        ]
        return objections, [cost.text for cost in costs if not cost.blocks]

    def _stack_of(self, target: TargetRecord) -> str:
        changes = stack_changes(self._baseline.target, target)
        return f"Unknown. The stack differs in {'; '.join(changes)}." if changes else "Unknown."


def _regressed(new: Result, compared: Comparison, cause: str, target: TargetRecord) -> Finding:
    sentences = [text for texts in compared.faults.values() for text in texts] + compared.obstacles
    new.outcome, new.symptom = Outcome.FAILED, next(iter(compared.faults))
    found = compared.by_request if compared.by_request and compared.by_request.changed else None
    options = found.repeat_options if found else []
    fields = [
        ("Observed", "\n".join(sentences)),
        ("Cause", cause),
        ("Evidence", "\n".join(found.lines()) if found else ""),
        ("Fix", "If the change is meant, accept it in [[tool.servecheck.accept]]."),
        ("Repeat", target.repeat(new.selector, *options) if target.command else ""),
    ]
    heading = printable(f"FAILED {new.selector}: The model does not answer as the baseline did.")
    new.message = f"{heading}\n{labelled(fields)}"
    return Finding("regressed", True, " ".join(filter(None, [*sentences, compared.cause])))


def _left_out(new: Result, change: Change, text: str) -> Finding:
    waive = f'waive = {{ "{OUTPUTS}" = "REASON" }}'
    new.outcome = Outcome.NOT_RUN
    new.message = f"{text} To go on without it, give the model's settings {waive}."
    return Finding(change, True, text)
