"""The requests whose answers changed the most, as a person would look at them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from pytest_servecheck.report.page.elements import Content, tag
from pytest_servecheck.report.request_records import ByRequest, ShownRequest, ShownTensor, TopClass

_EDIT = re.compile(r"(\[-.*?-\]|\{\+.*?\+\})")
_TAGS = {"[-": "del", "{+": "ins"}


def request_cards(found: ByRequest) -> Element:
    return tag("div", *(_card(found, each) for each in found.worst), class_="requests")


def _card(found: ByRequest, request: ShownRequest) -> Element:
    caption = tag(
        "figcaption", tag("b", tag("bdi", request.origin)), tag("span", request.difference)
    )
    columns = []
    for part, heading in found.headings.items():
        drawn = [_tensor(each) for each in request.tensors if each.part == part]
        if text := getattr(request, part):
            columns.append(tag("div", tag("small", heading), *(drawn or [tag("p", text)])))
    diff = tag("p", tag("small", "Diff"), " ", *_diff(request.diff)) if request.diff else None
    return tag("figure", caption, tag("div", *columns, class_="sides"), diff, class_="card")


def _tensor(tensor: ShownTensor) -> Element:
    if tensor.classes:
        return _classes(tensor.name, tensor.classes)
    if not tensor.jpeg:
        return tag("p", f"{tensor.name} = {tensor.text}")
    picture = tag("img", alt=tensor.name, title=f"{tensor.name} = {tensor.text}")
    # Past the masking, which would spoil it. The record allows only the characters of Base64.
    picture.set("src", f"data:image/jpeg;base64,{tensor.jpeg}")
    return tag("p", picture)


def _classes(name: str, classes: Sequence[TopClass]) -> Element:
    """Logits have no share to draw."""
    are_shares = all(0 <= each.score <= 1 for each in classes)
    cells = (
        cell
        for each in classes
        for cell in (
            tag("bdi", each.label),
            tag("meter", value=each.score, aria_hidden="true") if are_shares else tag("span"),
            tag("span", f"{each.score:.3g}"),
        )
    )
    return tag("div", *cells, class_="classes", role="group", aria_label=name, title=name)


def _diff(text: str) -> list[Content]:
    pieces = enumerate(_EDIT.split(text))
    return [tag(_TAGS[each[:2]], each[2:-2]) if n % 2 else each for n, each in pieces]
