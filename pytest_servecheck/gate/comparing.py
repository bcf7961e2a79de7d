"""Gate one stored report against another."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pytest_servecheck.core.settings import Settings
from pytest_servecheck.core.target import baseline_name
from pytest_servecheck.gate.conclusion import Conclusion
from pytest_servecheck.gate.sides import Side, baseline_for, sides_of
from pytest_servecheck.gate.verdict import Gate
from pytest_servecheck.report.gate_records import Verdict
from pytest_servecheck.report.reading import StoredReport
from pytest_servecheck.report.records import Report


def stored_baselines(stored: StoredReport, chosen: str, specs: Collection[str]) -> dict[str, Side]:
    """The baseline of each candidate in `specs`."""
    sides = sides_of(stored)
    found = {spec: baseline_for(spec, sides, chosen, stored.file) for spec in specs}
    return {spec: s.renamed(baseline_name(s.target.spec, specs)) for spec, s in found.items()}


def gated(report: Report, conclusions: Sequence[Conclusion], doubts: Sequence[str] = ()) -> Report:
    """With any `doubts`, there is no verdict."""
    verdicts = [each.verdict() for each in conclusions]
    for verdict in verdicts if doubts else ():
        verdict.errors, verdict.safe = [*verdict.errors, *doubts], False
    return with_verdicts(report, conclusions, verdicts)


def with_verdicts(
    report: Report, conclusions: Sequence[Conclusion], verdicts: list[Verdict]
) -> Report:
    """`report` with each candidate's verdict, and with the baselines before the candidates."""
    baselines = {each.baseline.target.spec: each.baseline for each in conclusions}.values()
    results = [r for side in baselines for r in side.results.values() if report.selected.keeps(r)]
    changes = {
        "targets": [
            side.target for side in (*baselines, *(each.candidate for each in conclusions))
        ],
        "results": results + [result for each in conclusions for result in each.results],
        "verdicts": verdicts,
        "passed": not report.problems and all(verdict.safe for verdict in verdicts),
    }
    return report.model_copy(update=changes)


def compare_reports(
    old: tuple[StoredReport, str], new: tuple[StoredReport, str], settings: Settings
) -> Report:
    """Each report comes with the target that the user chose of it, or with ""."""
    stored, chosen = new
    candidates = sides_of(stored)
    if chosen or not candidates:
        candidates = {chosen: baseline_for(chosen, candidates, chosen, stored.file)}
    baselines = stored_baselines(*old, candidates)
    reference = f"--servecheck-baseline={old[0].file}{'#' * bool(old[1])}{old[1]}"
    for side in candidates.values():
        kept = [word for word in side.target.command if "--servecheck-baseline" not in word]
        side.target.command = [*kept, reference] if kept else []
    conclusions = [
        Gate(baselines[spec], spec, side.recordings, settings).conclusion(side)
        for spec, side in candidates.items()
    ]
    return gated(stored.report, conclusions)
