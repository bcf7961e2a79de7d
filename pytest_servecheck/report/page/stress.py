"""The user's models under load, on the page: latency and memory on both sides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted
from pytest_servecheck.report.page.elements import section, tag
from pytest_servecheck.report.page.plots import Line, line_plot
from pytest_servecheck.report.records import LEAK, LIMITS, SPEED, STRESS, Report
from pytest_servecheck.report.stress_records import (
    PERCENTILES,
    MemoryTrace,
    SpeedComparison,
    StressFigures,
    milliseconds,
    rounded,
    size_text,
)
from pytest_servecheck.report.under_load import UNDER_LOAD

_MEMORIES = {"host": "The server's memory", "gpu": "The GPU's memory"}


@dataclass
class _Measured:
    """Of one model on one target."""

    figures: StressFigures | None = None
    speed: SpeedComparison | None = None
    memory: dict[str, MemoryTrace] = field(default_factory=dict)
    symptoms: list[str] = field(default_factory=list)


def stress_section(report: Report) -> Element | None:
    measured: defaultdict[tuple[str, str], _Measured] = defaultdict(_Measured)
    for result in (each for each in report.results if each.rule in (STRESS, LIMITS, LEAK, SPEED)):
        own = measured[result.target, result.case]
        own.figures, own.speed = result.stress or own.figures, result.speed or own.speed
        own.memory |= {trace.device: trace for trace in result.memory}
        if result.outcome is Outcome.FAILED:
            own.symptoms.append(result.symptom or "broke")
    baseline_of = {verdict.target: verdict.baseline for verdict in report.verdicts}
    candidates = [each.spec for each in report.targets if not each.is_baseline]
    cards = []
    for (spec, case), own in sorted(measured.items(), key=lambda item: not item[1].symptoms):
        if spec in candidates and (own.figures or own.memory or own.speed):
            old = measured.get((baseline_of.get(spec, ""), case))
            sides = {"baseline": old, "candidate": own} if old else {"candidate": own}
            cards.append(_card(f"{case} on {spec}" if candidates[1:] else case, sides))
    if not cards:
        return None
    legend = "Each model with concurrent callers, and its server's memory as the requests add up."
    legend += " A dashed line is the baseline." * bool(baseline_of)
    return section("load", UNDER_LOAD, tag("p", legend), tag("div", *cards, class_="cards"))


def _card(name: str, sides: Mapping[str, _Measured]) -> Element:
    symptoms = sides["candidate"].symptoms
    state = "failed" if symptoms else "passed"
    badge = tag("span", f"✕ {', '.join(symptoms)}", class_="badge failed") if symptoms else None
    caption = tag("figcaption", tag("b", tag("bdi", name)), badge)
    entries = (each for k, v in _facts(sides) if v for each in (tag("dt", k), tag("dd", v)))
    return tag("figure", caption, *_plots(sides), tag("dl", *entries), class_=f"card {state}")


def _plots(sides: Mapping[str, _Measured]) -> Iterator[Element]:
    if lines := [
        Line(side, list(enumerate(own.figures.latencies)))
        for side, own in sides.items()
        if own.figures
    ]:
        names = {0: "least", 50: "p50", 95: "p95", 100: "most"}
        ticks = {float(PERCENTILES.index(share)): name for share, name in names.items()}
        yield line_plot("Latency", lines, ticks, milliseconds)
    for device, title in _MEMORIES.items():
        if lines := [
            Line(side, own.memory[device].points)
            for side, own in sides.items()
            if device in own.memory
        ]:
            most = int(max(x for line in lines for x, _ in line.points))
            yield line_plot(title, lines, {0: "0", most: counted(most, "request")}, size_text)


def _facts(sides: Mapping[str, _Measured]) -> Iterator[tuple[str, str]]:
    own = sides["candidate"]
    rows = [_figures(each.figures) for each in sides.values() if each.figures]
    for label in rows[-1] if own.figures else ():
        yield label, " → ".join(dict.fromkeys(row[label] for row in rows))
    for device, trace in own.memory.items():
        leak = f"{size_text(trace.leak)} a request" if trace.leak else ""
        yield f"Leak{' on the GPU' * (device == 'gpu')}", leak
    for ratio in own.speed.ratios if own.speed else ():
        state = "within" if ratio.is_within else "past" if ratio.is_past else "undecided at"
        times = f"{ratio.ratio:.2f} times as slow ({ratio.low:.2f} to {ratio.high:.2f})"
        yield f"In turns, {ratio.name}", f"{times}, {state} {ratio.limit:g}"
    yield "Note", own.figures.bottleneck if own.figures else ""


def _figures(seen: StressFigures) -> dict[str, str]:
    told = "" if seen.queue_seconds is None else milliseconds(seen.queue_seconds)
    return {
        "Load": seen.demand,
        "Answers a second": rounded(seen.throughput),
        **{name: milliseconds(getattr(seen, name)) for name in ("p50", "p95", "p99")},
        "Errors": f"{seen.errors:,} of {seen.requests:,}",
        "Queue": told or "not told",
        "Batches": seen.batches or ("not merged" if told else "not told"),
    }
