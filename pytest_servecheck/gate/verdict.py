"""Judge a candidate's results against a baseline, one at a time, and then as a whole."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_servecheck.core.gate_settings import Acceptance
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import area_of
from pytest_servecheck.core.settings import Settings
from pytest_servecheck.core.text import labelled, printable
from pytest_servecheck.gate import stack
from pytest_servecheck.gate.checks import Finding, compare_check, has_run, is_broken, why
from pytest_servecheck.gate.costs import compare_costs
from pytest_servecheck.gate.models import changed_files, compare_recordings, signature_changes
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.report.gate_records import Change, Difference, Recording, Verdict
from pytest_servecheck.report.records import Result, TargetRecord
from pytest_servecheck.user_models.recorder import OUTPUTS


class Gate:
    def __init__(
        self, baseline: Side, candidate: str, recordings: Path, settings: Settings
    ) -> None:
        """`recordings` is the candidate's folder of saved tensors."""
        self.baseline = baseline
        self._folders = (baseline.recordings, recordings)
        self._settings = settings
        self._models = settings.for_target(
            candidate if candidate in settings.targets else None
        ).models
        self._verdict = Verdict(
            baseline=baseline.target.spec, target=candidate, safe=False, models_compared=0, models=0
        )
        self._used: set[Acceptance] = set()
        self._judged: dict[str, tuple[Result, Difference]] = {}
        self._compared: set[str] = set()

    def judge(self, result: Result, target: TargetRecord) -> tuple[Result, Difference]:
        """The result with its `change` and `blocks`, and that change in words."""
        if result.selector not in self._judged:
            new, old = result.model_copy(), self.baseline.results.get(result.selector)
            found = compare_check(old, new, strict=self._settings.strict)
            if new.rule == OUTPUTS:
                found = self._compare_model(old, new, found, target)
            said = Difference(rule=new.rule, case=new.case, model=new.model, text=found.text)
            if found.blocks:
                new.blocks = self._object_to(said, self._waiver(new), final=is_broken(new))
            elif found.change == "fixed":
                self._verdict.fixed.append(said)
            elif new.outcome is Outcome.FAILED:
                self._verdict.still_failing.append(said)
            new.change = found.change
            self._judged[new.selector] = (new, said)
        return self._judged[result.selector]

    def conclude(self, side: Side) -> tuple[Verdict, list[Result]]:
        """The verdict, and the candidate's results, with one for each check that it lacks."""
        verdict, old, new = self._verdict, self.baseline.target, side.target
        verdict.errors = [
            *_errors(self.baseline, "baseline", side),
            *_errors(side, "candidate", side),
        ]
        results = list(side.results.values())
        if self.baseline.has_started and side.has_started:
            results = [self.judge(each, new)[0] for each in (*results, *self._absent(side))]
            for loss in stack.losses(old, new):
                self._object_to(loss)
            verdict.stack_changes = stack.stack_changes(old, new)
            verdict.release_changes = stack.release_changes(old, new)
            verdict.holds_for = list(stack.holds_for(self.baseline, side))
            verdict.warnings += [
                f"The acceptance of {each} matches nothing. Remove it, or check its spelling."
                for each in self._settings.accept
                if each not in self._used
            ]
        due = [each for each in results if each.rule == OUTPUTS]
        left_out = {each.model for each in due if each.selector not in self._compared}
        verdict.models = len({each.model for each in due})
        verdict.models_compared = verdict.models - len(left_out)
        verdict.safe = not (verdict.errors or verdict.blocking)
        return verdict, results

    def _object_to(self, said: Difference, waiver: str | None = None, final: bool = False) -> bool:
        """True if it blocks, and False if the user accepts it."""
        entries = [e for e in self._settings.accept if e.covers(said.rule, said.case, said.model)]
        if not final:
            self._used.update(entries)
            said.reason = entries[0].reason if entries else waiver
        (self._verdict.accepted if said.reason else self._verdict.blocking).append(said)
        return not said.reason

    def _waiver(self, result: Result) -> str | None:
        own = self._models.get(result.model or "") if area_of(result.rule) == "model" else None
        return (own and own.waiver(result.rule)) or (result.message if result.waived else None)

    def _absent(self, side: Side) -> Iterator[Result]:
        served = {each.model for each in side.results.values() if area_of(each.rule) == "model"}
        for selector, old in self.baseline.results.items():
            is_due = has_run(old) or old.rule == OUTPUTS
            if is_due and selector not in side.results and side.selected.keeps(old):
                is_gone = area_of(old.rule) == "model" and old.model not in served
                lacks = f"the model {old.model}" if is_gone else "this check"
                yield Result(
                    target=side.target.spec,
                    rule=old.rule,
                    case=old.case,
                    model=old.model,
                    outcome=Outcome.NOT_RUN,
                    message=f"The candidate does not have {lacks}.",
                )

    def _compare_model(
        self, old: Result | None, new: Result, as_check: Finding, target: TargetRecord
    ) -> Finding:
        """Also gives `new` the outcome of the comparison. A model that is not compared blocks."""
        before, after = old and old.recording, new.recording
        if not (after and after.outputs):
            changes = signature_changes(before, after) if before and after else ()
            text = " ".join([f"Not compared{why(new)}", *changes])
            return Finding(as_check.change, True, text)
        if not (before and before.outputs):
            reason = f"on the baseline{why(old)}" if old else "with the baseline, which lacks it."
            return _left_out(new, as_check.change, f"Not compared {reason}")
        settings = self._models.get(new.model or "") or ModelSettings()
        found = compare_recordings(before, after, self._folders, settings)
        new.drift, files = found.drift, changed_files(before, after)
        self._weigh(before, after, new, files)
        if not found.obstacles:
            self._compared.add(new.selector)
        if not found.faults:
            if found.obstacles:
                return _left_out(new, "same", f"Not compared: {' '.join(found.obstacles)}")
            new.message = f"As on the baseline, in {', '.join(each.output for each in new.drift)}."
            return Finding("same", False, new.message)
        sentences = [text for texts in found.faults.values() for text in texts] + found.obstacles
        new.outcome, new.symptom = Outcome.FAILED, next(iter(found.faults))
        fields = [
            ("Observed", "\n".join(sentences)),
            (
                "Cause",
                f"Likely: {files[0].lower()}{files[1:]}" if files else self._stack_of(target),
            ),
            ("Fix", "If the change is meant, accept it in [[tool.servecheck.accept]]."),
            ("Repeat", target.repeat(new.selector) if target.command else ""),
        ]
        heading = printable(
            f"FAILED {new.selector}: The model does not answer as the baseline did."
        )
        new.message = f"{heading}\n{labelled(fields)}"
        return Finding("regressed", True, " ".join(sentences))

    def _weigh(self, before: Recording, after: Recording, new: Result, files: str) -> None:
        """What else differs about the model: its files, its device and its costs."""
        warnings = [files] if files else []
        faults = []
        if before.device == "gpu" and after.device != "gpu":
            faults.append(
                ("gate.device", f"It ran on a GPU, and its device is now {after.device}.")
            )
        for cost in compare_costs(before, after, self._settings.max_ratio):
            if cost.blocks:
                faults.append((cost.rule, cost.text))
            else:
                warnings.append(cost.text)
        for rule, text in faults:
            self._object_to(Difference(rule=rule, case=new.case, model=new.model, text=text))
        self._verdict.warnings += [f"{new.case}: {text}" for text in warnings]

    def _stack_of(self, target: TargetRecord) -> str:
        changes = stack.stack_changes(self.baseline.target, target)
        return f"Unknown. The stack differs in {'; '.join(changes)}." if changes else "Unknown."


def _left_out(new: Result, change: Change, text: str) -> Finding:
    waive = f'waive = {{ "{OUTPUTS}" = "REASON" }}'
    new.outcome = Outcome.NOT_RUN
    new.message = f"{text} To go on without it, give the model's settings {waive}."
    return Finding(change, True, text)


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
