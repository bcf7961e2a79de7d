"""Put the shards of a run together into the report that the whole run would have given."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version

from pydantic import ValidationError

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate.shards import ShardFindings, in_order, with_whole_verdicts
from pytest_servecheck.report.merging import ending_of, join_targets, target_conflict
from pytest_servecheck.report.reading import StoredReport
from pytest_servecheck.report.records import IDLE, SILENT, Report, TargetRecord
from pytest_servecheck.report.shard_records import Activity, Shard, differing_parts

_SAME_COMMAND = "Run every shard with the same command, on the same commit."


def whole_runs(jobs: Sequence[StoredReport]) -> list[StoredReport]:
    """The shards of each set of targets become one report. Raises BadInput."""
    runs: defaultdict[object, list[StoredReport]] = defaultdict(list)
    for job in jobs:
        candidates = frozenset(each.spec for each in job.report.targets if not each.is_baseline)
        runs[candidates if job.report.shard else job.file].append(job)
    return [
        StoredReport(_merge(_each_once(own)), own[0].file) if own[0].report.shard else own[0]
        for own in runs.values()
    ]


def inactivity(activity: Mapping[str, Activity], targets: Sequence[TargetRecord]) -> Iterator[str]:
    """The problems of a whole run that no shard can see by itself."""
    for spec in (spec for spec, each in activity.items() if not each.exercised):
        yield f"{IDLE} {spec}."
    # A model that is silent on the baseline is the gate's to judge.
    for spec in (target.spec for target in targets if not target.is_baseline):
        if silent := set(activity[spec].awaited) - set(activity[spec].answered):
            yield f"{SILENT} {spec}: {listed(sorted(silent))}."


def _shard(job: StoredReport) -> Shard:
    assert job.report.shard
    return job.report.shard


def _each_once(jobs: Sequence[StoredReport]) -> list[StoredReport]:
    """In order. Raises BadInput unless they are all the shards of one run, and each is whole."""
    first, found = jobs[0], dict[int, StoredReport]()
    count = _shard(first).count
    for job in jobs:
        shard, both = _shard(job), f"{first.file} and {job.file} are shards of different runs"
        _require_whole(job)
        if shard.count != count:
            raise BadInput(f"{both}: one of {count}, and one of {shard.count}.", _SAME_COMMAND)
        if parts := differing_parts(_shard(first).identity, shard.identity):
            raise BadInput(f"{both}: they differ in their {parts}.", _SAME_COMMAND)
        earlier = found.setdefault(shard.number, job)
        if _outcome(earlier.report) != _outcome(job.report):
            cause = f"{earlier.file} and {job.file} are both {shard}, with different results."
            raise BadInput(cause, "Leave out the one that is stale.")
    if len(found) < count:
        # A mistyped count may be huge.
        missing = [str(n) for n in range(1, min(count, len(found) + 20) + 1) if n not in found]
        specs = ", ".join(each.spec for each in first.report.targets if not each.is_baseline)
        raise BadInput(
            f"There is no verdict on {specs}: of {count} shards, these are missing: "
            f"{', '.join(missing)}.",
            "Run them, and name the report of each.",
        )
    return [found[number] for number in sorted(found)]


def _require_whole(job: StoredReport) -> None:
    shard, report, ours = _shard(job), job.report, version("pytest-servecheck")
    if report.servecheck != ours:
        cause = f"{job.file} is a shard from servecheck {report.servecheck}, and this is {ours}."
        raise BadInput(cause, "Merge shards with the release that ran them.")
    if shard.doubts or not report.finished:
        why = " ".join(shard.doubts) or "It ended before all of its checks had."
        cause = f"There is no verdict: {shard}, in {job.file}, is not whole. {why}"
        raise BadInput(cause, "Run that shard again.")
    specs = {target.spec for target in report.targets}
    reported = {(each.target, each.selector) for each in report.results}
    due = {(spec, name) for spec in shard.activity for name in shard.places.get(spec, ())}
    if shard.number > shard.count or not (due <= reported and shard.activity.keys() <= specs):
        raise _damaged(job)


def _damaged(job: StoredReport) -> BadInput:
    return BadInput(f"{job.file} is damaged: a part of its shard is missing.", "Restore it.")


def _outcome(report: Report) -> object:
    """What two runs of one shard must agree on. Their times never do."""
    endings = {(each.target, each.selector): ending_of(each) for each in report.results}
    blocking = {(v.target, each.rule, each.case) for v in report.verdicts for each in v.blocking}
    return endings, blocking, report.problems


def _merge(jobs: Sequence[StoredReport]) -> Report:
    reports, shards = [job.report for job in jobs], list(map(_shard, jobs))
    targets = [_target(jobs, target.spec) for target in reports[0].targets]
    places = {
        target.spec: {k: n for each in shards for k, n in each.places.get(target.spec, {}).items()}
        for target in targets
    }
    ordered = in_order([each for report in reports for each in report.results], places)
    results = [each for target in targets for each in ordered if each.target == target.spec]
    activity = {spec: _added_up([s.activity[spec] for s in shards]) for spec in shards[0].activity}
    own = dict.fromkeys(text for report in reports for text in report.problems)
    problems = [*inactivity(activity, targets), *own]
    whole = {
        "created": max(report.created for report in reports),
        "passed": not problems and all(each.outcome is not Outcome.FAILED for each in results),
        "problems": problems,
        "targets": targets,
        "results": results,
        "own_tests": {name: test for each in reports for name, test in each.own_tests.items()},
        "verdicts": [],
        "shard": None,
    }
    report = reports[0].model_copy(update=whole)
    gated = {verdict.target: None for each in reports for verdict in each.verdicts}
    parts = {spec: [_findings(job, spec) for job in jobs] for spec in gated}
    return with_whole_verdicts(report, parts, places) if parts else report


def _target(jobs: Sequence[StoredReport], spec: str) -> TargetRecord:
    found = [(job, each) for job in jobs for each in job.report.targets if each.spec == spec]
    if conflict := target_conflict(found):
        first, second, about = conflict
        cause = f"{first.file} and {second.file} ran on different servers: {about}."
        raise BadInput(cause, "Run every shard on machines that are set up alike.")
    return join_targets([target for _, target in found])


def _added_up(parts: Sequence[Activity]) -> Activity:
    return Activity(
        exercised=any(part.exercised for part in parts),
        awaited=[name for part in parts for name in part.awaited],
        answered=[name for part in parts for name in part.answered],
    )


def _findings(job: StoredReport, spec: str) -> ShardFindings:
    try:
        kept = ShardFindings.model_validate(_shard(job).findings.get(spec))
    except ValidationError:
        raise _damaged(job) from None
    if kept.findings.checks.keys() != {r.selector for r in job.report.results if r.target == spec}:
        raise _damaged(job)
    return kept
