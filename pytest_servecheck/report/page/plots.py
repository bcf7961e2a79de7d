"""A small plot of one line for each side."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from pytest_servecheck.report.page.elements import tag

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 290, 24, 100


@dataclass(frozen=True)
class Line:
    # "baseline" or "candidate", which picks its style.
    side: str
    points: Sequence[tuple[float, float]]


def line_plot(
    title: str, lines: Sequence[Line], ticks: Mapping[float, str], shown: Callable[[float], str]
) -> Element:
    """`ticks` label the axis across, which ends at the largest. `shown` labels a height."""
    width, top = max(ticks) or 1, max(y for line in lines for _, y in line.points) or 1

    def across(x: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * x / width:.1f}"

    def points(line: Line) -> str:
        return " ".join(
            f"{across(x)},{_BOTTOM - (_BOTTOM - _TOP) * y / top:.1f}" for x, y in line.points
        )

    anchors = {0: "start", width: "end"}
    spans = (
        f"{line.side} from {shown(line.points[0][1])} to {shown(line.points[-1][1])}"
        for line in lines
    )
    return tag(
        "svg",
        tag("text", title, x=_LEFT, y=12, class_="title"),
        tag("path", d=f"M{_LEFT},{_TOP}V{_BOTTOM}H{_RIGHT}", class_="axis"),
        *(tag("polyline", points=points(line), class_=line.side) for line in lines),
        tag("text", shown(top), x=_LEFT - 6, y=_TOP + 4, text_anchor="end"),
        tag("text", "0", x=_LEFT - 6, y=_BOTTOM + 4, text_anchor="end"),
        *(
            tag("text", text, x=across(x), y=_BOTTOM + 16, text_anchor=anchors.get(x, "middle"))
            for x, text in ticks.items()
        ),
        viewBox="0 0 296 122",
        role="img",
        aria_label=f"{title}: {'; '.join(spans)}.",
    )
