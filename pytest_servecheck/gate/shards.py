"""A gate in shards: what each keeps of its findings, and the verdict that they come to."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from pytest_servecheck.gate.checks import is_broken
from pytest_servecheck.gate.comparing import with_verdicts
from pytest_servecheck.gate.conclusion import Conclusion, Findings
from pytest_servecheck.gate.sides import Side, by_selector, is_made_up
from pytest_servecheck.report.records import OUTPUTS, Report, Result, Selected
from pytest_servecheck.report.tensor_store import FILE_FIELDS

# By spec and selector, where a check stands in the whole run.
Places = Mapping[str, Mapping[str, int]]


class ShardFindings(BaseModel):
    """For one candidate. A private model's tensors are not kept, so the shard has to compare."""

    findings: Findings
    # What else the verdict reads of the baseline.
    baseline: str
    selected: Selected
    finished: bool
    unselected: list[Result]


def as_shard(report: Report, conclusions: Sequence[Conclusion]) -> Report:
    """`report` is a shard's, and each baseline holds just what falls to that shard."""
    assert report.shard
    verdicts = [each.part_of_verdict(str(report.shard)) for each in conclusions]
    is_blocked = any(verdict.blocking for verdict in verdicts)
    report.shard.is_clean = not (is_blocked or any(map(is_broken, report.results)))
    for each in conclusions:
        old = each.baseline
        kept = ShardFindings(
            findings=each.findings,
            baseline=old.target.spec,
            selected=old.selected,
            finished=old.finished,
            unselected=[_bare(r) for r in old.results.values() if not report.selected.keeps(r)],
        )
        report.shard.findings[each.candidate.target.spec] = kept.model_dump(mode="json")
    return with_verdicts(report, conclusions, verdicts)


def with_whole_verdicts(
    report: Report, parts: Mapping[str, Sequence[ShardFindings]], places: Places
) -> Report:
    """`report` has the results of all shards, and `parts` their findings, by candidate."""
    targets, conclusions = {target.spec: target for target in report.targets}, []
    for spec, own in parts.items():
        first, unselected = own[0], [each for part in own for each in part.unselected]
        old = by_selector(in_order([*report.results, *unselected], places), first.baseline)
        # No tensor is read again, so neither side needs its folder.
        baseline = Side(targets[first.baseline], old, Path(), first.selected, first.finished)
        judged = by_selector(report.results, spec)
        given = {name: each for name, each in judged.items() if not is_made_up(each)}
        candidate = Side(targets[spec], given, Path(), report.selected.on(spec))
        absent = [
            judged[name] for name in {**old, **judged} if name in judged and name not in given
        ]
        results = [*given.values(), *absent * (baseline.has_started and candidate.has_started)]
        findings = _added_up([part.findings for part in own], places.get(spec, {}))
        conclusions.append(Conclusion(baseline, candidate, results, findings))
    return with_verdicts(report, conclusions, [each.verdict() for each in conclusions])


def in_order(results: Sequence[Result], places: Places) -> list[Result]:
    """Those of each target, as the whole run has them."""
    return sorted(results, key=lambda r: places.get(r.target, {}).get(r.selector, math.inf))


def _added_up(parts: Sequence[Findings], places: Mapping[str, int]) -> Findings:
    def place(case: str) -> int:
        return places.get(f"{OUTPUTS}:{case}", 0)

    return Findings(
        checks={name: found for part in parts for name, found in part.checks.items()},
        slower=sorted((e for part in parts for e in part.slower), key=lambda e: place(e.case)),
        speed_warnings=[text for part in parts for text in part.speed_warnings],
        untimed=sorted((e for part in parts for e in part.untimed), key=lambda e: place(e[0])),
        acceptances=[entry for part in parts for entry in part.acceptances],
    )


def _bare(result: Result) -> Result:
    """A report shows no value of a check that its run left out."""
    without: dict[str, object] = {**dict.fromkeys(FILE_FIELDS), "steps": []}
    recording = result.recording and result.recording.model_copy(update=without)
    return result.model_copy(update={"message": "", "by_request": None, "recording": recording})
