"""The user's models on the page: how far their outputs moved, and what they cost."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from pytest_servecheck.report.gate_records import Drift, Recording
from pytest_servecheck.report.page.elements import Content, section, table, tag
from pytest_servecheck.report.records import Report, Result
from pytest_servecheck.report.stress_records import rounded

# Each figure's field, heading, unit, and the factor that gives that unit.
_COSTS = (
    ("load_seconds", "Load time", "s", 1),
    ("latency_seconds", "Median latency", "ms", 1e3),
    ("memory_bytes", "Server memory", "MB", 1e-6),
)
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 290, 10, 86


def drift_section(report: Report) -> Element | None:
    drifts = [(result, drift) for result in report.results for drift in result.drift]
    if not drifts:
        return None
    drifts.sort(key=lambda pair: not pair[1].drifted)
    several = len(report.verdicts) > 1
    legend = (
        "Each output's absolute errors against the baseline, from least to largest. A dashed "
        "line is the noise between the baseline's own repeats."
    )
    figures = (_figure(result, drift, several) for result, drift in drifts)
    return section("drift", "Drift", tag("p", legend), tag("div", *figures, class_="cards"))


def costs_section(report: Report) -> Element | None:
    recorded = {(r.target, r.case): r.recording for r in report.results if r.recording}
    baseline_of = {verdict.target: verdict.baseline for verdict in report.verdicts}
    rows = []
    for spec in (target.spec for target in report.targets if not target.is_baseline):
        baseline = baseline_of.get(spec, "")
        for case in dict.fromkeys(case for on, case in recorded if on in (spec, baseline)):
            sides = [recorded.get((on, case)) for on in (baseline, spec) if on]
            costs = (_cost(sides, field, unit, scale) for field, _, unit, scale in _COSTS)
            rows.append([case, f"{baseline} → {spec}" if baseline else spec, *costs])
    if not rows:
        return None
    head = ["Model", "Baseline → candidate" if baseline_of else "Target"]
    note = "Memory is the whole server's with that model loaded, without the GPU's."
    figures = table("Speed and memory", [*head, *(cost[1] for cost in _COSTS)], rows)
    return section("costs", "Speed and memory", tag("p", note), figures)


def _cost(sides: list[Recording | None], field: str, unit: str, scale: float) -> Content:
    values = [getattr(side, field, None) for side in sides]
    shown = ["not measured" if v is None else f"{rounded(v * scale)} {unit}" for v in values]
    before, after = values[0], values[-1]
    if before is None and after is None:
        return shown[0]
    ratio = f" \N{MULTIPLICATION SIGN}{after / before:.2f}" if before and after else ""
    return tag("span", " → ".join(shown), tag("b", ratio) if len(values) > 1 else None)


def _figure(result: Result, drift: Drift, name_target: bool) -> Element:
    top_class = {True: "changed", False: "the same", None: ""}[drift.top_class_changed]
    facts = {
        "Target": result.target if name_target else "",
        "Values that differ": f"{drift.differing:,} of {drift.values:,}",
        "Largest absolute error": _number(drift.largest_absolute),
        "Largest relative error": _number(drift.largest_relative),
        "Where": drift.where,
        "Noise": _number(drift.noise or None),
        "Top class": top_class,
    }
    state = ("✕ drifted", "failed") if drift.drifted else ("✓ steady", "passed")
    caption = tag(
        "figcaption",
        tag("b", tag("bdi", result.case), " / ", tag("bdi", drift.output)),
        tag("span", state[0], class_=f"badge {state[1]}"),
    )
    entries = (each for k, v in facts.items() if v for each in (tag("dt", k), tag("dd", v)))
    plot = _plot(drift) if len(drift.quantiles) > 1 else tag("p", "Its errors have no size.")
    return tag("figure", caption, plot, tag("dl", *entries), class_=f"card {state[1]}")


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
        tag("text", "least", x=_LEFT, y=below),
        tag("text", "median", x=(_LEFT + _RIGHT) // 2, y=below, text_anchor="middle"),
        tag("text", "largest", x=_RIGHT, y=below, text_anchor="end"),
        viewBox="0 0 296 108",
        role="img",
        aria_label=f"The absolute error runs {said}, to {errors[-1]:.3g}.",
    )
