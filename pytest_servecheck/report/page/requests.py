"""The requests whose answers changed the most, on the page."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from pytest_servecheck.report.overview import changed_requests
from pytest_servecheck.report.page.elements import section, tag
from pytest_servecheck.report.records import Report
from pytest_servecheck.report.request_records import ByRequest, ShownRequest

_EDIT = re.compile(r"(\[-.*?-\]|\{\+.*?\+\})")
_TAGS = {"[-": "del", "{+": "ins"}


def requests_section(report: Report) -> Element | None:
    parts = []
    for title, found, repeat in changed_requests(report):
        parts += [
            tag("h3", title),
            *(tag("p", line) for line in found.measures),
            tag("div", *(_card(found, each) for each in found.worst), class_="requests"),
        ]
        parts += [tag("p", "To replay just these:"), tag("pre", repeat)] if repeat else []
    return section("requests", "Requests", *parts) if parts else None


def _card(found: ByRequest, request: ShownRequest) -> Element:
    facts = {"Difference": request.difference, **found.facts(request)}
    entries = (
        each
        for label, text in facts.items()
        for each in (tag("dt", label), _diff(text) if label == "Diff" else tag("dd", text))
    )
    caption = tag("figcaption", tag("b", tag("bdi", request.origin)))
    return tag("figure", caption, tag("dl", *entries), class_="card failed")


def _diff(text: str) -> Element:
    pieces = enumerate(_EDIT.split(text))
    return tag("dd", *(tag(_TAGS[each[:2]], each[2:-2]) if n % 2 else each for n, each in pieces))
