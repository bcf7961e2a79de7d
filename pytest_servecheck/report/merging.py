"""Join the reports of separate jobs into one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import TypeVar

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import area_of
from pytest_servecheck.core.target import baseline_name
from pytest_servecheck.report.gate_records import Verdict
from pytest_servecheck.report.overview import overview_of
from pytest_servecheck.report.reading import StoredReport
from pytest_servecheck.report.records import SCHEMA, Report, Result, Selected, TargetRecord

_T = TypeVar("_T")
# The rule by which a gate compares a model.
_OUTPUTS = "model.outputs"
# The machines of one run may differ in these, since both sides of a model meet on one of them.
_HARDWARE = ("gpu", "driver")
_NAME_THEM = "If they are two servers, give each a name in [tool.servecheck.targets.NAME]."


def merge_reports(jobs: Sequence[StoredReport]) -> Report:
    """It has passed only if each job has. Raises BadInput where two of them disagree."""
    jobs = _with_distinct_baselines(jobs)
    by_target = defaultdict(list)
    for job in jobs:
        for target in job.report.targets:
            by_target[target.spec].append((job, target))
    reports = [job.report for job in jobs]
    targets = [_merge_target(shards) for shards in by_target.values()]
    results = _merge_results(jobs)
    verdicts = (_merge_verdicts(spec, [job for job, _ in own]) for spec, own in by_target.items())
    return Report(
        schema=SCHEMA,
        servecheck=version("pytest-servecheck"),
        created=max(report.created for report in reports),
        passed=all(overview_of(report).passed for report in reports),
        problems=_unique(text for job in jobs for text in _problems(job, len(jobs) > 1)),
        targets=targets,
        results=results,
        own_tests={name: test for report in reports for name, test in report.own_tests.items()},
        finished=all(report.finished for report in reports),
        selected=_merge_selections([report.selected for report in reports]),
        verdicts=[verdict for verdict in verdicts if verdict],
    )


def _problems(job: StoredReport, name_it: bool) -> list[str]:
    return [f"{job.file}: {text}" if name_it else text for text in job.report.problems]


def _conflict(first: StoredReport, second: StoredReport, about: str, fix: str) -> BadInput:
    return BadInput(f"{first.file} and {second.file} conflict: {about}.", fix)


def _with_distinct_baselines(jobs: Sequence[StoredReport]) -> list[StoredReport]:
    """A verdict keeps the very baseline that it rests on, though another job ran one so named."""
    candidates = {t.spec for job in jobs for t in job.report.targets if not t.is_baseline}
    renamed = []
    for job in jobs:
        names = {}
        for spec in (target.spec for target in job.report.targets if target.is_baseline):
            gated, results = _role_of_baseline(job.report, spec)
            others = (_role_of_baseline(other.report, spec) for other in jobs)
            if any(own and own != gated and theirs != results for own, theirs in others):
                names[spec] = f"{spec.removesuffix(' (baseline)')} (baseline of {', '.join(gated)})"
            else:
                names[spec] = baseline_name(spec, candidates)
        renamed.append(replace(job, report=_renamed(job.report, names)))
    return renamed


def _role_of_baseline(report: Report, spec: str) -> tuple[list[str], list[Result]]:
    """The candidates that were held against it, and its results."""
    gated = sorted(verdict.target for verdict in report.verdicts if verdict.baseline == spec)
    return gated, [each for each in report.results if each.target == spec] if gated else []


def _renamed(report: Report, names: dict[str, str]) -> Report:
    changes = {
        part: [
            each.model_copy(update={key: names[old]})
            if (old := getattr(each, key)) in names
            else each
            for each in getattr(report, part)
        ]
        for part, key in (("targets", "spec"), ("results", "target"), ("verdicts", "baseline"))
    }
    return report.model_copy(update=changes)


def _merge_target(jobs: Sequence[tuple[StoredReport, TargetRecord]]) -> TargetRecord:
    if conflict := target_conflict(jobs, may_differ=()):
        raise _conflict(*conflict, _NAME_THEM)
    return join_targets([target for _, target in jobs])


def target_conflict(
    found: Sequence[tuple[_T, TargetRecord]], may_differ: Collection[str] = _HARDWARE
) -> tuple[_T, _T, str] | None:
    """Two of the sources that disagree on what the target is, and on what.

    They may install different frameworks. What two of them both know must be the same.
    """
    known: dict[str, tuple[_T, str]] = {}
    for source, target in found:
        facts = {"spec": target.runs, "version": target.version, "device": target.device}
        for part, text in {**facts, **target.stack}.items():
            if text and part not in ("backends", *may_differ):
                first, earlier = known.setdefault(part, (source, text))
                if text != earlier:
                    about = f"the {part} of {target.spec} is {earlier} in one, {text} in the other"
                    return first, source, about
    return None


def join_targets(targets: Sequence[TargetRecord]) -> TargetRecord:
    stack = {part: text for target in targets for part, text in target.stack.items()}
    if "backends" in stack:
        backends = {name for target in targets for name in target.stack.get("backends", "").split()}
        stack["backends"] = " ".join(sorted(backends))
    for part in stack.keys() & _HARDWARE:
        names = {name for each in targets for name in each.stack.get(part, "").split(" and ")}
        stack[part] = " and ".join(sorted(names - {""}))
    started = next((target for target in targets if target.version), targets[0])
    notices = _unique(text for target in targets for text in target.notices)
    # A failure's message has its own shard's command. Others need every shard's frameworks.
    frameworks = [word for t in targets for word in t.command if "--servecheck-frameworks=" in word]
    command = _unique([*started.command, *frameworks])
    packages = {name: text for target in targets for name, text in target.packages.items()}
    merged = {"stack": stack, "packages": packages, "notices": notices, "command": command}
    files = {name: own for target in targets for name, own in target.model_files.items()}
    return started.model_copy(update={**merged, "model_files": files})


def _merge_results(jobs: Sequence[StoredReport]) -> list[Result]:
    kept: dict[tuple[str, str], tuple[StoredReport, Result]] = {}
    for job in jobs:
        for result in job.report.results:
            first, earlier = kept.setdefault((result.target, result.selector), (job, result))
            if ending_of(result) == ending_of(earlier) or _gives_way(result):
                continue
            if not _gives_way(earlier):
                about = f"{result.selector} on {result.target} is {ending_of(earlier)} in one"
                about += f", {ending_of(result)} in the other"
                raise _conflict(first, job, about, f"Leave out the one that is stale. {_NAME_THEM}")
            kept[result.target, result.selector] = (job, result)
    return [result for _, result in kept.values()]


def ending_of(result: Result) -> str:
    files = result.recording.files if result.recording else {}
    details = [result.symptom, result.change, "blocks" * result.blocks]
    details += [f"{path} {digest}" for path, digest in sorted(files.items())]
    said = ", ".join(filter(None, details))
    return f"{result.outcome.value} ({said})" if said else result.outcome.value


def _gives_way(result: Result) -> bool:
    """A check that one job could not run, for want of a framework perhaps, another may have."""
    return result.outcome is Outcome.NOT_RUN and result.change != "regressed" and not result.blocks


def _merge_verdicts(spec: str, jobs: Sequence[StoredReport]) -> Verdict | None:
    found = [next((v for v in job.report.verdicts if v.target == spec), None) for job in jobs]
    against = [f"against {each.baseline}" if each else "against no baseline" for each in found]
    for job, own in zip(jobs, against, strict=True):
        if own != against[0]:
            about = f"{spec} ran {against[0]} in one, {own} in the other"
            raise _conflict(jobs[0], job, about, "Give all of a target's jobs the same baseline.")
    verdicts = [each for each in found if each]
    if len(verdicts) < 2:
        return next(iter(verdicts), None)
    changes: dict[str, object] = {
        field: _unique(entry for each in verdicts for entry in getattr(each, field))
        for field, value in verdicts[0]
        if isinstance(value, list)
    }
    # By the checks that were due, so that a job given twice counts once.
    left_out = {
        frozenset(
            (each.model, each.case)
            for each in job.report.results
            if (each.target, each.rule) == (spec, _OUTPUTS)
        ): verdict.models - verdict.models_compared
        for job, verdict in zip(jobs, verdicts, strict=True)
    }
    models = len({model for due in left_out for model, _ in due})
    changes |= {"models": models, "models_compared": max(models - sum(left_out.values()), 0)}
    return verdicts[0].model_copy(update=changes | {"safe": all(each.safe for each in verdicts)})


def _merge_selections(selections: Sequence[Selected]) -> Selected:
    """It keeps whatever one of them kept, so that `compare` misses no check that is gone."""
    areas = [each.only or [area_of(rule) for rule in each.rules] for each in selections]
    by_rule = all(each.rules for each in selections)

    def is_kept(selector: str, spec: str = "") -> bool:
        rule, _, case = selector.partition(":")
        check = Result(target="", rule=rule, case=case, outcome=Outcome.NOT_RUN)
        return any(each.on(spec).keeps(check) for each in selections)

    return Selected(
        only=_unique(area for own in areas for area in own) if all(areas) and not by_rule else [],
        rules=_unique(rule for each in selections for rule in each.rules) if by_rule else [],
        deselected={name for each in selections for name in each.deselected if not is_kept(name)},
        deselected_on={
            spec: {name for name in names if not is_kept(name, spec)}
            for each in selections
            for spec, names in each.deselected_on.items()
        },
    )


def _unique(entries: Iterable[_T]) -> list[_T]:
    return list({repr(entry): entry for entry in entries}.values())
