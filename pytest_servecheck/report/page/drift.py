"""How far a model's outputs moved from the baseline's, on the page."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from pytest_servecheck.report.accounts import ModelAccount
from pytest_servecheck.report.gate_records import Drift
from pytest_servecheck.report.page.elements import facts, tag
from pytest_servecheck.report.records import Result

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 290, 10, 86


def drift_cards(model: ModelAccount) -> list[Element]:
    drifts = [(result, drift) for result in model.results.values() for drift in result.drift]
    return [_figure(*each) for each in sorted(drifts, key=lambda pair: not pair[1].drifted)]


def _figure(result: Result, drift: Drift) -> Element:
    top_class = {True: "changed", False: "the same", None: ""}[drift.top_class_changed]
    figures = {
        "Values that differ": f"{drift.differing:,} of {drift.values:,}",
        "Largest absolute error": _number(drift.largest_absolute),
        "Largest relative error": _number(drift.largest_relative),
        "Where": drift.where,
        "Noise, dashed": _number(drift.noise or None),
        "Top class": top_class,
    }
    state = ("✕ drifted", "failed") if drift.drifted else ("✓ steady", "passed")
    caption = tag(
        "figcaption",
        tag("b", tag("bdi", result.case), " / ", tag("bdi", drift.output)),
        tag("span", state[0], class_=f"badge {state[1]}"),
    )
    plot = _plot(drift) if len(drift.quantiles) > 1 and any(drift.quantiles) else None
    return tag("figure", caption, plot, facts(figures), class_=f"card drift {state[1]}")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"


def _plot(drift: Drift) -> Element:
    errors = drift.quantiles
    top = max(*errors, drift.noise)

    def height(error: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * (error / top if top else 0):.1f}"

    step = (_RIGHT - _LEFT) / (len(errors) - 1)
    points = " ".join(f"{_LEFT + i * step:.1f},{height(error)}" for i, error in enumerate(errors))
    noise = tag("path", d=f"M{_LEFT},{height(drift.noise)}H{_RIGHT}", class_="noise")
    below = _BOTTOM + 16
    said = f"from {errors[0]:.3g}, over a median of {errors[len(errors) // 2]:.3g}"
    return tag(
        "svg",
        tag("polygon", points=f"{_LEFT},{_BOTTOM} {points} {_RIGHT},{_BOTTOM}"),
        tag("path", d=f"M{_LEFT},{_TOP}V{_BOTTOM}H{_RIGHT}", class_="axis"),
        tag("polyline", points=points),
        noise if drift.noise else None,
        tag("text", _number(top or None), x=_LEFT - 6, y=_TOP + 4, text_anchor="end"),
        tag("text", "0", x=_LEFT - 6, y=_BOTTOM + 4, text_anchor="end"),
        tag("text", "least error", x=_LEFT, y=below),
        tag("text", "median", x=(_LEFT + _RIGHT) // 2, y=below, text_anchor="middle"),
        tag("text", "largest", x=_RIGHT, y=below, text_anchor="end"),
        viewBox="0 0 296 108",
        role="img",
        aria_label=f"The absolute error runs {said}, to {errors[-1]:.3g}.",
    )
