"""The page as a whole. All but the matrix can be read where scripts are blocked."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import AREAS, area_of
from pytest_servecheck.report.overview import Overview, count_outcomes, overview_of
from pytest_servecheck.report.page.cells import matrix_data
from pytest_servecheck.report.page.elements import facts, section, table, tag
from pytest_servecheck.report.page.models import models_section
from pytest_servecheck.report.records import Report, TargetRecord
from pytest_servecheck.report.verdict_text import Section, verdict_sections

# These stand above the models, and the other lists below them.
_URGENT = ("Problems", "Failed", "Errors", "Blocking")
_UNFOLDED = (*_URGENT, "Warnings", "This holds for")
# A longer list folds its rest, so that the matrix stays near the top.
_SHOWN_LINES = 6


def report_page(report: Report) -> str:
    overview = overview_of(report, models_apart=True)
    style, script = _asset("page.css"), _asset("page.js")
    sources = f"img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    policy = f"default-src 'none'; {sources}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{overview.headline} · servecheck"),
        tag("style", style),
    )
    matrix = _matrix() if report.results else None
    optional = (models_section(overview.models), _notes(overview), matrix, _targets(report))
    sections = [each for each in optional if each is not None]
    links = (tag("a", each.findtext("h2"), href=f"#{each.get('id')}") for each in sections)
    body = tag(
        "body",
        tag("header", tag("b", "servecheck"), tag("nav", *links), tag("time", report.created)),
        tag("main", _verdict(overview), *sections),
        tag("footer", f"Written by servecheck {report.servecheck}. The data is in report.json."),
        _dialog(),
        tag("script", matrix_data(report), type="application/json", id="data"),
        tag("script", script) if report.results else None,
    )
    page = tostring(tag("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!doctype html>\n{page}\n"


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _verdict(overview: Overview) -> Element:
    mark = tag("span", "✓" if overview.passed else "✕", class_="mark", aria_hidden="true")
    advice = tag("p", tag("b", "Next: "), overview.next_step) if overview.next_step else None
    title = tag("div", tag("h1", overview.headline), tag("p", overview.tally), advice)
    state = "passed" if overview.passed else "failed"
    banner = tag("div", mark, title, class_=f"banner {state}")
    lists = _all_lists(overview, urgent=True)
    return tag("section", banner, *lists, id="verdict", class_="lists")


def _notes(overview: Overview) -> Element | None:
    lists = list(_all_lists(overview, urgent=False))
    return section("notes", "Notes", tag("div", *lists, class_="lists")) if lists else None


def _all_lists(overview: Overview, *, urgent: bool) -> Iterator[Element]:
    yield from _lists(overview.sections, urgent)
    for verdict in overview.verdicts:
        lists = list(_lists(verdict_sections(verdict), urgent))
        if verdict.headline == overview.headline:
            yield from lists
        elif urgent or lists:
            name = (
                f"{'✓' if verdict.safe else '✕'} {verdict.headline}" if urgent else verdict.target
            )
            title = tag("summary", tag("h2", name))
            yield tag("details", title, *lists, open=not verdict.safe, class_="gate")


def _lists(sections: Mapping[str, Section], urgent: bool) -> Iterator[Element]:
    for heading, own in sections.items():
        if (heading in _URGENT) != urgent:
            continue
        is_open, lines = heading in _UNFOLDED, own.lines
        shown = _SHOWN_LINES if is_open and len(lines) > _SHOWN_LINES + 1 else len(lines)
        title = tag("summary", heading, " ", tag("span", f"{own.count:,}", class_="count"))
        more = tag("summary", f"{len(lines) - shown:,} more lines")
        rest = tag("details", more, _list(lines[shown:]), class_="more") if lines[shown:] else None
        yield tag("details", title, _list(lines[:shown]), rest, open=is_open)


def _list(lines: Sequence[str]) -> Element:
    return tag("ul", *map(_item, lines))


def _item(line: str) -> Element:
    """The checks that a line opens with stand out."""
    subject, colon, rest = line.partition(": ")
    is_of_checks = colon and area_of(subject) in (*AREAS, "gate")
    return tag("li", tag("b", subject), colon, rest) if is_of_checks else tag("li", line)


def _matrix() -> Element:
    search = tag("input", type="search", id="search", placeholder="Rule, case, model or evidence")
    controls = tag(
        "div",
        tag("label", "Search ", search),
        tag("label", "Show ", tag("select", id="show")),
        tag("label", "Area ", tag("select", id="area")),
        tag("label", "Target ", tag("select", id="target")),
        tag("output", id="matches"),
        class_="controls",
    )
    keys = "Arrow keys move in the matrix, Enter opens a cell or a rule's cases, and / searches."
    grid = tag("table", id="grid", role="grid", aria_label="Rules by targets")
    live = tag(
        "div",
        controls,
        tag("div", grid, class_="frame"),
        tag("p", keys),
        id="live",
        hidden=True,
    )
    # Not <noscript>, which stays hidden where it is a CI server's policy that blocks the script.
    blocked = tag("p", "The matrix needs scripts. Save this file and open it.", id="blocked")
    return section("matrix", "Matrix", blocked, live)


def _dialog() -> Element:
    close = tag("form", tag("button", "Close"), method="dialog")
    title = tag("header", tag("h2", id="evidence-title"), close)
    body = tag("div", id="evidence-body")
    return tag("dialog", title, body, id="evidence", aria_labelledby="evidence-title")


def _targets(report: Report) -> Element:
    counts, outcomes = count_outcomes(report), list(Outcome) if report.results else []
    rows = (
        [
            tag("span", each.spec, tag("small", " baseline") if _hides_its_role(each) else None),
            each.version or "did not start",
            each.device,
            *(f"{counts[each.spec][outcome]:,}" for outcome in outcomes),
            _stack(each),
        ]
        for each in report.targets
    )
    head = ["Target", "Version", "Device", *(outcome.value for outcome in outcomes), "Stack"]
    return section("targets", "Targets", table("Targets", head, rows))


def _hides_its_role(target: TargetRecord) -> bool:
    return target.is_baseline and "(baseline" not in target.spec


def _stack(target: TargetRecord) -> Element:
    known = {
        "runs": target.runs,
        **target.stack,
        "added flags": " ".join(target.added_flags),
        "notices": "\n".join(target.notices),
    }
    title = "Details and notices" if target.notices else "Details"
    return tag("details", tag("summary", title), facts(known))
