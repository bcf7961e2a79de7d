"""HTML as a tree, so that text cannot become markup."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

from pytest_servecheck.core.text import printable

Content = Element | str | None


def tag(name: str, /, *children: Content, **attributes: object) -> Element:
    """`class_` and `aria_label` stand for `class` and `aria-label`. None or False is left out."""
    element = Element(name)
    for key, value in attributes.items():
        if value is not None and value is not False:
            text = "" if value is True else printable(str(value))
            element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def section(name: str, heading: str, *children: Content) -> Element:
    return tag("section", tag("h2", heading), *children, id=name)


def facts(by_label: Mapping[str, Content]) -> Element:
    """Those that are empty are left out."""
    filled = ((label, fact) for label, fact in by_label.items() if fact not in ("", None))
    return tag("dl", *(each for k, v in filled for each in (tag("dt", k), tag("dd", v))))


def table(label: str, head: Sequence[str], rows: Iterable[Sequence[Content]]) -> Element:
    """Each row's first cell is its heading."""
    columns = tag("tr", *(tag("th", text, scope="col") for text in head))
    body = (
        tag("tr", tag("th", first, scope="row"), *(tag("td", cell) for cell in rest))
        for first, *rest in rows
    )
    whole = tag("table", tag("thead", columns), tag("tbody", *body))
    return tag("div", whole, class_="frame", tabindex=0, role="region", aria_label=label)
