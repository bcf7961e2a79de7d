"""A gate's verdict in words, for each format to lay out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pytest_servecheck.core.text import printable
from pytest_servecheck.report.basis import BASIS
from pytest_servecheck.report.gate_records import Difference, Verdict
from pytest_servecheck.report.under_load import UNDER_LOAD

_SHOWN = 3


def verdict_sections(verdict: Verdict) -> dict[str, list[str]]:
    """Lines by heading, the most urgent first. An empty section is left out."""
    sections = {
        "Errors": verdict.errors,
        "Blocking": grouped(verdict.blocking),
        "Accepted": grouped(verdict.accepted),
        "Fixed": grouped(verdict.fixed),
        "Failing on both sides": grouped(verdict.still_failing),
        "Differences between a hosted and a native backend": grouped(verdict.backend_differences),
        "Warnings": verdict.warnings,
        "Changed in the models": verdict.model_changes,
        "Changed in the stack": verdict.stack_changes,
        "Python packages that differ": verdict.package_changes,
        "Changed between these releases, by the maker's sources": verdict.release_changes,
        UNDER_LOAD: verdict.under_load,
        BASIS: verdict.basis,
        "This holds for": verdict.holds_for,
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def verdict_lines(verdict: Verdict) -> list[str]:
    lines = [verdict.headline]
    for heading, entries in verdict_sections(verdict).items():
        lines += [f"{heading}:", *(f"  {' '.join(entry.splitlines())}" for entry in entries)]
    return [printable(line) for line in lines]


def grouped(differences: Sequence[Difference]) -> list[str]:
    """Checks that changed in the same way share a line."""
    groups: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in differences:
        groups[with_reason(each)][each.rule].append(each.case)
    return [f"{_names(cases)}: {text}" for text, cases in groups.items()]


def with_reason(said: Difference) -> str:
    return f"{said.text} Accepted: {said.reason}" if said.reason else said.text


def _names(cases: dict[str, list[str]]) -> str:
    names = [
        f"{rule} ({len(own)} cases)" if len(own) > 1 else f"{rule}:{own[0]}".rstrip(":")
        for rule, own in cases.items()
    ]
    shown = names if len(names) <= 2 * _SHOWN else names[:_SHOWN]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if shown != names else "")
