"""Where the targets of one run differ, rule by rule."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import AREAS, area_of
from pytest_servecheck.core.text import counted
from pytest_servecheck.report.records import Report

_RAN = (Outcome.PASSED, Outcome.FAILED, Outcome.KNOWN)


@dataclass(frozen=True)
class RuleRow:
    rule: str
    # By target, how many of the rule's cases ended in each way.
    counts: Mapping[str, Counter[Outcome]]
    # A case that ran on two targets did not end alike, or not with the same symptom.
    differs: bool

    @property
    def ran_on(self) -> tuple[str, ...]:
        return tuple(spec for spec, counts in self.counts.items() if counts.keys() & _RAN)


def compare_rules(report: Report) -> list[RuleRow]:
    """A row for each rule, in the order of the areas."""
    specs = [target.spec for target in report.targets]
    counts: dict[str, dict[str, Counter[Outcome]]] = {}
    endings = defaultdict(set)
    for result in report.results:
        row = counts.setdefault(result.rule, {spec: Counter() for spec in specs})
        row[result.target][result.outcome] += 1
        if result.outcome in _RAN:
            endings[result.rule, result.case].add((result.outcome, result.symptom))
    differing = {rule for (rule, _), ways in endings.items() if len(ways) > 1}
    # A stored report may be of a later version, with more areas.
    places = {area: index for index, area in enumerate(AREAS)}
    ordered = sorted(counts, key=lambda rule: places.get(area_of(rule), len(places)))
    return [RuleRow(rule, counts[rule], rule in differing) for rule in ordered]


def difference_lines(report: Report) -> list[str]:
    """A table of the rules that end differently, and a count of those that only some ran."""
    specs = [target.spec for target in report.targets]
    rows = [row for row in compare_rules(report) if row.ran_on]
    if len(specs) < 2 or not rows:
        return []
    differing = [row for row in rows if row.differs]
    lines = ["Rules on which the targets differ:" if differing else "No rule ends differently."]
    if differing:
        cells = [[row.rule, *(_cell(row.counts[spec]) for spec in specs)] for row in differing]
        lines += _aligned([["", *specs], *cells])
    alike = Counter(row.ran_on for row in rows if not row.differs)
    for ran_on, count in sorted(alike.items(), key=lambda item: -len(item[0])):
        rules = counted(count, "rule")
        where = "every target" if len(ran_on) == len(specs) else f"only {', '.join(ran_on)}"
        lines.append(f"  {rules} ran on {where}{', with the same outcomes' * (len(ran_on) > 1)}.")
    return lines


def _cell(counts: Counter[Outcome]) -> str:
    if ran := [f"{counts[outcome]} {outcome.value}" for outcome in _RAN if counts[outcome]]:
        return ", ".join(ran)
    return ", ".join(outcome.value for outcome in Outcome if counts[outcome]) or "-"


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in table]
