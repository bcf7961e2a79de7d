"""Make pytest's own outcomes those of the gate: what blocks fails, and nothing else does."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import digests
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.room import no_room
from pytest_servecheck.core.text import labelled, printable
from pytest_servecheck.gate.checks import is_broken
from pytest_servecheck.gate.comparing import gated, stored_baselines
from pytest_servecheck.gate.shards import as_shard
from pytest_servecheck.gate.sides import Side, by_selector
from pytest_servecheck.gate.verdict import Gate
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.plugin.sharding import share_of_stored
from pytest_servecheck.plugin.state import Run
from pytest_servecheck.report.failure import follows_from, statement_of, with_change
from pytest_servecheck.report.folder import refuse_to_overwrite
from pytest_servecheck.report.reading import read_report
from pytest_servecheck.report.records import Report, Result, TargetRecord, is_about_one_model
from pytest_servecheck.report.tensor_store import copy_files, files_of
from pytest_servecheck.user_models.catalog import has_models, read_catalog, with_dependencies


class Gating:
    """Lives in the controller, which alone sees the results of both sides."""

    def __init__(self, run: Run) -> None:
        """Raises BadInput, so that a baseline that cannot be used stops the run at its start."""
        self._run = run
        self._gates: dict[str, Gate] = {}
        # What a live baseline has reported so far, and the gates that have seen all of that.
        self._live: dict[str, Result] = {}
        self._informed: set[str] = set()
        # By target and model, the results that pytest has shown as failures.
        self._failed: dict[tuple[str, str | None], list[Result]] = {}
        self._stored = self._adopt(*run.plan.stored_baseline) if run.plan.stored_baseline else {}

    def show(
        self,
        result: Result,
        report: pytest.TestReport,
        targets: Mapping[str, TargetRecord],
    ) -> None:
        """Change `report`. A live baseline has given all its results for that model by now."""
        if str(report.outcome) == "rerun":
            # pytest-rerunfailures has set this attempt aside, and the next one is judged.
            return
        target = targets[result.target]
        if target.is_baseline:
            self._live[result.selector] = result
            self._informed.clear()
            if report.failed and not is_broken(result):
                _expect_failure(report, "fails on the baseline")
            return
        gate = self._gate(target.spec, targets)
        # A worker or shard with only new models has no need to start the baseline.
        old = gate.baseline
        if not target.version or (not old.has_started and old.counterpart(result)):
            return
        judgement = gate.judge(result, target)
        judged, said = judgement.result, judgement.said
        if judged.blocks and not self._repeats_a_failure(result):
            report.outcome = "failed"
            report.longrepr = _blocked_text(judged, said.text, gate.baseline.target, target)
            vars(report).pop("wasxfail", None)
            self._failed.setdefault((result.target, result.model), []).append(result)
        elif judged.outcome is Outcome.FAILED or said.reason:
            reason = f"accepted: {said.reason}" if said.reason else "fails on the baseline too"
            if unused := judgement.found.unused_backends:
                reason = f"no model of yours uses {' or '.join(unused)}"
            if not report.skipped:
                _expect_failure(report, reason)
        shown = {"outcome": judged.outcome.value, "change": judged.change}
        vars(report).setdefault("servecheck", {})["gate"] = shown

    def conclude(self, report: Report, doubts: Sequence[str]) -> Report:
        """With any `doubts`, there is no verdict."""
        targets = {target.spec: target for target in report.targets}
        self._live = by_selector(report.results, self._run.plan.targets[0].spec)
        self._informed.clear()
        for planned in filter(has_models, self._run.plan.targets):
            own = by_selector(report.results, planned.spec).values()
            targets[planned.spec].model_files = _unrecorded_files(planned, own)
        if checkout := self._run.checkout:
            baseline = targets[self._run.plan.targets[0].spec]
            baseline.models_from, baseline.shared_files = checkout.label, checkout.shared
        conclusions = []
        for spec, target in ((s, t) for s, t in targets.items() if not t.is_baseline):
            gate, results = self._gate(spec, targets), by_selector(report.results, spec)
            if report.shard and self._stored:
                gate.baseline = share_of_stored(gate.baseline, self._run, report.shard)
            selected = report.selected.on(spec)
            side = Side(target, results, self._run.recorder.folder, selected, report.finished)
            conclusions.append(gate.conclusion(side, is_part=bool(report.shard)))
        return as_shard(report, conclusions) if report.shard else gated(report, conclusions, doubts)

    def _repeats_a_failure(self, result: Result) -> bool:
        """Then it stays a skip: a model that does not load would be twenty failures."""
        earlier = self._failed.get((result.target, result.model), ())
        return is_about_one_model(result) and any(follows_from(result, each) for each in earlier)

    def _gate(self, spec: str, targets: Mapping[str, TargetRecord]) -> Gate:
        if spec not in self._informed:
            plan, folder = self._run.plan, self._run.recorder.folder
            baseline = self._stored.get(spec) or Side(
                targets[plan.targets[0].spec], self._live, folder
            )
            if spec not in self._gates:
                self._gates[spec] = Gate(baseline, spec, folder, plan.settings)
            self._gates[spec].baseline = baseline
            self._informed.add(spec)
        return self._gates[spec]

    def _adopt(self, path: Path, chosen: str) -> dict[str, Side]:
        """Check the stored files, and hand their inputs on to the candidates."""
        stored, plan, recorder = read_report(path), self._run.plan, self._run.recorder
        if plan.settings.report:
            refuse_to_overwrite([stored.file], plan.settings.report)
        baselines = stored_baselines(stored, chosen, [target.spec for target in plan.targets])
        for spec, side in baselines.items():
            try:
                copy_files(files_of(side.results.values()), side.recordings, recorder.folder)
                for case, recording in side.recordings_by_case().items():
                    recorder.hand_on(case, recording, spec)
            except OSError as error:
                raise no_room(error) from None
        return baselines


def _unrecorded_files(
    target: PlannedTarget, results: Collection[Result]
) -> dict[str, dict[str, str]]:
    """Of the models that did not answer, and of those that were only called by others."""
    recorded = {each.model for each in results if each.recording}
    checked = {each.model for each in filter(is_about_one_model, results)}
    found = {}
    # A check of the model has said why its files cannot be read.
    with suppress(BadInput, OSError):
        known = read_catalog(target).known
        for model in with_dependencies(filter(checked.__contains__, known), known):
            if model.folder and model.name not in recorded:
                found[model.name] = digests(model.files)
    return found


def _blocked_text(result: Result, change: str, baseline: TargetRecord, target: TargetRecord) -> str:
    heading = f"BLOCKED {result.selector} on {target.spec}"
    if result.symptom or is_broken(result):
        heading, fields = f"{heading}: {statement_of(result)}", with_change(result, change)
    else:
        fix = result.message.partition(change)[2].strip()
        fields = {"Change": change, "Fix": fix, "Repeat": target.repeat(result.selector)}
    return f"{printable(heading)}\n{labelled([('Baseline', baseline.spec), *fields.items()])}"


def _expect_failure(report: pytest.TestReport, reason: str) -> None:
    report.outcome, report.wasxfail = "skipped", printable(reason)
    report.longrepr = report.longrepr or report.wasxfail
