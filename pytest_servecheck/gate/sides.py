"""One target's share of a report, as one side of a gate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pytest_servecheck.core.errors import BadInput, suggest
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.gate.models import SYMPTOMS
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.reading import StoredReport
from pytest_servecheck.report.records import (
    OUTPUTS,
    SPEED,
    Result,
    Selected,
    TargetRecord,
    is_about_one_model,
)
from pytest_servecheck.user_models.catalog import version_order

# How the result opens that a gate makes up for a check that the candidate lacks.
ABSENT = "The candidate does not have"


@dataclass(frozen=True)
class Side:
    target: TargetRecord
    # By selector.
    results: Mapping[str, Result]
    recordings: Path
    selected: Selected = field(default_factory=Selected)
    finished: bool = True

    @property
    def has_started(self) -> bool:
        return self.target.version is not None

    def default_version(self, model: str) -> str:
        """The one that a caller got who named none. Empty if that is not known."""
        own = self.results.get(f"{OUTPUTS}:{model}")
        if own and own.recording and own.recording.version:
            return own.recording.version
        # Where no recording says, it is the newest that has a case, or else a folder.
        versions = self._versions.get(model) or {
            folder
            for path in (own.recording.files if own and own.recording else ())
            if (folder := path.partition("/")[0]).isdigit()
        }
        return max(versions, key=version_order, default="")

    def counterpart(self, result: Result) -> Result | None:
        """Of a model's check, it is that of the same version or, failing that, of the default."""
        if (same := self.results.get(result.selector)) or not is_about_one_model(result):
            return same
        assert result.model
        if version_of(result) in self._versions.get(result.model, ()):
            return None
        default = f"{result.rule}:{result.model}"
        named = f"{default}/{self.default_version(result.model)}"
        return self.results.get(default) or self.results.get(named)

    def recordings_by_case(self) -> dict[str, Recording]:
        """Those that hold requests. Each model has one under its name, for its default."""
        recorded = [each for each in self.results.values() if each.recording]
        found = {each.case: each for each in recorded}
        for each in recorded:
            if each.model and version_of(each) == self.default_version(each.model):
                found.setdefault(each.model, each)
        return {
            case: r.recording for case, r in found.items() if r.recording and r.recording.inputs
        }

    def model_files(self) -> dict[str, dict[str, str]]:
        """The hash of each file, by model, as far as they are known."""
        return {**self.target.model_files, **recorded_files(self.results.values())}

    @cached_property
    def _versions(self) -> dict[str | None, set[str]]:
        """By model, those that have cases of their own."""
        versions: dict[str | None, set[str]] = {}
        for result in filter(is_about_one_model, self.results.values()):
            if version := version_of(result):
                versions.setdefault(result.model, set()).add(version)
        return versions

    def renamed(self, spec: str) -> Side:
        """As the baseline of a report, in which its name must be no other target's."""
        target = self.target.model_copy(update={"spec": spec, "is_baseline": True})
        results = {key: r.model_copy(update={"target": spec}) for key, r in self.results.items()}
        return Side(target, results, self.recordings, self.selected, self.finished)


def recorded_files(results: Iterable[Result]) -> dict[str, dict[str, str]]:
    recorded = ((each.model, each.recording) for each in results)
    return {name: own.files for name, own in recorded if name and own and own.files}


def version_of(result: Result) -> str:
    """The one that its case names."""
    return result.case.removeprefix(result.model or "").removeprefix("/")


def by_selector(results: Iterable[Result], spec: str) -> dict[str, Result]:
    return {result.selector: result for result in results if result.target == spec}


def sides_of(stored: StoredReport) -> dict[str, Side]:
    """By spec. Of a gate's own report the candidates count, as they were before that gate."""
    report = stored.report
    if report.shard:
        cause = f"{stored.file} is only {report.shard}."
        raise BadInput(cause, "Merge all of them with `servecheck report`, and name that report.")
    results = [_ungated(each) for each in report.results if not is_made_up(each)]
    return {
        target.spec: Side(
            target,
            by_selector(results, target.spec),
            stored.recordings,
            report.selected.on(target.spec),
            report.finished,
        )
        for target in report.targets
        if not target.is_baseline
    }


def baseline_for(candidate: str, sides: Mapping[str, Side], chosen: str, file: Path) -> Side:
    """The target that the user chose, or the only one, or the one that has the candidate's name."""
    if chosen:
        if chosen not in sides:
            raise BadInput(f"{file} has no target {chosen!r}.", suggest(chosen, sides))
        return sides[chosen]
    if len(sides) == 1 or candidate in sides:
        return sides.get(candidate) or next(iter(sides.values()))
    raise BadInput(
        f"{file} holds {len(sides)} targets, and none is called {candidate}.",
        f"Name one after a '#', as in {file}#{next(iter(sides), 'TARGET')}.",
    )


def is_made_up(result: Result) -> bool:
    return bool(result.change) and result.message.startswith(ABSENT)


def _ungated(result: Result) -> Result:
    plain: dict[str, object] = {"change": None, "blocks": False, "drift": []}
    if result.rule == OUTPUTS:
        plain["by_request"] = None
    if result.rule == SPEED and result.speed:
        # It was timed against that gate's baseline, and says nothing of another.
        plain |= {"outcome": Outcome.UNSUPPORTED, "symptom": None, "message": "", "speed": None}
        plain["warnings"] = []
    is_the_gates = result.outcome is Outcome.NOT_RUN or result.symptom in SYMPTOMS
    if result.change and is_the_gates and result.recording and result.recording.outputs:
        plain |= {"outcome": Outcome.PASSED, "symptom": None, "message": ""}
    return result.model_copy(update=plain)
