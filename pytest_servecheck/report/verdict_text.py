"""A gate's verdict in words, for each format to lay out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_servecheck.report.gate_records import Difference, Verdict

_SHOWN = 3
_PACKAGES = "Python packages that differ"
_RELEASES = "Changed between these releases, by the maker's sources"
_BACKENDS = "Differences between a hosted and a native backend"
# The headings under which a long list decides nothing.
BACKGROUND = (_PACKAGES, _RELEASES, _BACKENDS, "Fixed")


@dataclass(frozen=True)
class Section:
    lines: list[str]
    # Of what it lists. Several checks may share a line.
    count: int

    @classmethod
    def of(cls, entries: Sequence[str] | Sequence[Difference]) -> Section:
        differences = [each for each in entries if isinstance(each, Difference)]
        return cls(grouped(differences) or list(map(str, entries)), len(entries))


def verdict_sections(verdict: Verdict) -> dict[str, Section]:
    """By heading, the most urgent first. An empty section is left out."""
    sections: dict[str, list[str] | list[Difference]] = {
        "Errors": verdict.errors,
        "Blocking": verdict.blocking,
        "Accepted": verdict.accepted,
        "Fixed": verdict.fixed,
        "Failing on both sides": verdict.still_failing,
        _BACKENDS: verdict.backend_differences,
        "Warnings": verdict.warnings,
        "Changed in the models": verdict.model_changes,
        "Changed in the stack": verdict.stack_changes,
        _PACKAGES: verdict.package_changes,
        _RELEASES: verdict.release_changes,
        "This holds for": verdict.holds_for,
    }
    return {heading: Section.of(entries) for heading, entries in sections.items() if entries}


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
