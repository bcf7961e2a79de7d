"""The closing summary."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import area_of, in_order
from pytest_servecheck.core.text import counted, printable
from pytest_servecheck.report.basis import BASIS, basis_lines
from pytest_servecheck.report.differences import difference_lines
from pytest_servecheck.report.records import Report, Result, TargetRecord
from pytest_servecheck.report.under_load import UNDER_LOAD, under_load_lines

_SHOWN_OF_STACK = ("python", "numpy", "gpu", "driver")


def summary_lines(report: Report) -> list[str]:
    lines: list[str] = []
    for target in report.targets:
        results = [result for result in report.results if result.target == target.spec]
        lines += [_target_line(target, results), *(f"  {text}" for text in target.notices)]
        lines += [*_counts_by_area(results), ""]
    with_defect = [result for result in report.results if result.defect]
    sections = {
        "Known defects": [each for each in with_defect if each.symptom],
        "Listed defects that are fixed here": [
            each for each in with_defect if each.outcome is Outcome.PASSED
        ],
    }
    for title, results in sections.items():
        if results:
            lines += [f"{title}:", *_grouped(results, len(report.targets)), ""]
    candidates = {target.spec for target in report.targets if not target.is_baseline}
    not_run = [r for r in report.results if r.outcome is Outcome.NOT_RUN and r.target in candidates]
    if not_run:
        lines += ["Not run:", *_grouped(not_run, len(candidates)), ""]
    gated = {verdict.target for verdict in report.verdicts}
    plain = [each for each in report.results if each.target in candidates - gated]
    if loaded := under_load_lines(plain, name_targets=len(candidates) > 1):
        lines += [f"{UNDER_LOAD}:", *(f"  {line}" for line in loaded), ""]
    if basis := basis_lines(plain, name_targets=len(candidates) > 1):
        lines += [f"{BASIS}:", *(f"  {line}" for line in basis), ""]
    warnings = (f"  {each.case or each.rule}: {text}" for each in plain for text in each.warnings)
    if unique := list(dict.fromkeys(warnings)):
        lines += ["Warnings:", *unique, ""]
    return [printable(line) for line in (*lines, *difference_lines(report))]


def _target_line(target: TargetRecord, results: Sequence[Result]) -> str:
    if target.version is None:
        return f"{target.spec}: no server was reached"
    stack = [f"{name} {target.stack[name]}" for name in _SHOWN_OF_STACK if name in target.stack]
    facts = ", ".join([f"version {target.version}", f"device {target.device}", *stack])
    exercised = sum(result.exercised for result in results)
    hosted = sum(result.exercised and result.hosted for result in results)
    on_hosted = f", {hosted} of them on hosted backends" if hosted else ""
    return f"{target.spec}: {counted(exercised, 'check')} exercised{on_hosted} ({facts})"


def _counts_by_area(results: Sequence[Result]) -> Iterator[str]:
    counts = Counter((area_of(result.rule), result.outcome) for result in results)
    if counts:
        yield f"  {'':<10}" + "".join(f"{outcome.value:>13}" for outcome in Outcome)
    for area in in_order(area for area, _ in counts):
        yield f"  {area:<10}" + "".join(f"{counts[area, outcome]:>13}" for outcome in Outcome)


def _grouped(results: Sequence[Result], target_count: int) -> Iterator[str]:
    groups: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[result.defect or result.message].append(result)
    for text, group in groups.items():
        rules = _some(list(dict.fromkeys(result.rule for result in group)))
        targets = list(dict.fromkeys(result.target for result in group))
        where = f" on {', '.join(targets)}" if len(targets) < target_count else ""
        checks = counted(len(group), "check")
        yield f"  {text} [{checks}{where}: {rules}]"


def _some(names: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
