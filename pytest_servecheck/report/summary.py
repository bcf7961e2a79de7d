"""`summary.md`, for a pull-request comment or a job summary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import shorten
from pytest_servecheck.report.accounts import ModelAccount, State
from pytest_servecheck.report.failure import split_message
from pytest_servecheck.report.markdown import code, prose, table
from pytest_servecheck.report.overview import Overview, count_outcomes, figures_of, overview_of
from pytest_servecheck.report.ownership import SUMMARY_END
from pytest_servecheck.report.records import Report
from pytest_servecheck.report.verdict_text import Section, verdict_sections

# GitHub takes 65,536 characters. Counting bytes is safe however it counts, and some room is
# left for what a workflow adds.
LARGEST_SUMMARY = 64_000
# How many lines each list keeps: the first of these at which the whole fits.
_LINES = (30, 20, 10, 5, 3, 1)
_LONGEST_LINE, _LONGEST_NAME = 600, 100
_UNFOLDED = ("Problems", "Failed", "Errors", "Blocking", "Accepted", "Warnings", "This holds for")


def summary_markdown(report: Report) -> str:
    overview = overview_of(report)
    for lines in _LINES:
        text = "\n\n".join(_blocks(report, overview, lines)) + "\n"
        if len(text.encode()) <= LARGEST_SUMMARY:
            break
    return text


def _blocks(report: Report, overview: Overview, lines: int) -> Iterator[str]:
    yield f"## {'✅' if overview.passed else '❌'} {_line(overview.headline)}"
    yield _line(f"{overview.tally} The run ended at {report.created}.")
    yield from _models(overview.models, lines)
    if overview.next_step:
        yield f"**Next:** {_line(overview.next_step)}"
    yield from _sections(overview.sections, lines)
    for verdict in overview.verdicts[:lines]:
        if verdict.headline != overview.headline:
            yield f"### {_line(verdict.headline)}"
        yield from _sections(verdict_sections(verdict), lines)
    yield from _rest(overview.verdicts, lines, "verdicts")
    yield from _requests(overview.models, lines)
    yield from _sections(figures_of(overview.models), lines)
    counts, outcomes = count_outcomes(report), list(Outcome) if report.results else []
    rows = [
        [
            code(shorten(target.spec, _LONGEST_NAME)),
            prose(shorten(target.version or "did not start", _LONGEST_NAME)),
            prose(shorten(target.device or "", _LONGEST_NAME)),
            *(f"{counts[target.spec][outcome]:,}" for outcome in outcomes),
        ]
        for target in report.targets[:lines]
    ]
    yield table(["Target", "Version", "Device", *(each.value for each in outcomes)], rows, 3)
    yield from _rest(report.targets, lines, "targets")
    yield SUMMARY_END


def _models(models: Sequence[ModelAccount], lines: int) -> Iterator[str]:
    rows = [
        [
            code(shorten(each.label, _LONGEST_NAME)),
            f"{_sign(each.state)} {each.state.value}",
            _line(each.gist),
        ]
        for each in models[:lines]
    ]
    if rows:
        yield table(["Model", "Verdict", "Why"], rows)
    yield from _rest(models, lines, "models")


def _sign(state: State) -> str:
    return "❌" if state.is_bad else "✅" if state.is_good else "⚠️"


def _sections(sections: Mapping[str, Section], lines: int) -> Iterator[str]:
    for heading, section in sections.items():
        entries, is_folded = section.lines, heading not in _UNFOLDED
        if is_folded:
            yield f"<details><summary>{heading} ({section.count:,})</summary>"
        else:
            yield f"**{heading}**"
        yield "\n".join(f"- {_line(entry)}" for entry in entries[:lines])
        yield from _rest(entries, lines, "lines")
        if is_folded:
            yield "</details>"


def _requests(models: Sequence[ModelAccount], lines: int) -> Iterator[str]:
    checks = [(model, *each) for model in models for each in model.changed_requests]
    for model, result, found in checks[:lines]:
        where, repeat = model.label.removeprefix(model.name), split_message(result)[1].get("Repeat")
        yield f"#### {_line(f'{result.selector}{where}: {found.headline}')}"
        entries = [f"- {_line(each)}" for each in found.measures[:lines]]
        for request in found.worst[:lines]:
            origin = code(shorten(request.origin, _LONGEST_LINE))
            entries.append(f"- {origin}: {_line(request.difference)}")
            facts = found.facts(request).items()
            entries += [f"  - {label}: {code(shorten(t, _LONGEST_LINE))}" for label, t in facts]
        yield "\n".join(entries)
        if repeat and len(repeat) <= lines * _LONGEST_LINE:
            yield f"To replay just these: {code(repeat)}"
    yield from _rest(checks, lines, "checks with such requests")


def _rest(entries: Sequence[object], shown: int, noun: str) -> Iterator[str]:
    if len(entries) > shown:
        yield f"{shown} of {len(entries):,} {noun} shown. `report.html` has them all."


def _line(text: str) -> str:
    return prose(shorten(text, _LONGEST_LINE))
