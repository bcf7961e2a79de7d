"""The user's models under load, on the page: latency and memory on both sides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted
from pytest_servecheck.report.accounts import ModelAccount
from pytest_servecheck.report.page.elements import facts, tag
from pytest_servecheck.report.page.plots import Line, line_plot
from pytest_servecheck.report.records import LEAK, LIMITS, SPEED, STRESS, Result
from pytest_servecheck.report.stress_records import (
    PERCENTILES,
    MemoryTrace,
    SpeedComparison,
    StressFigures,
    milliseconds,
    rounded,
    size_text,
)

_MEMORIES = {"host": "The server's memory", "gpu": "The GPU's memory"}


@dataclass
class _Measured:
    """Of one model on one target."""

    figures: StressFigures | None = None
    speed: SpeedComparison | None = None
    memory: dict[str, MemoryTrace] = field(default_factory=dict)
    symptoms: list[str] = field(default_factory=list)


def load_cards(model: ModelAccount) -> Iterator[Element]:
    before = _by_case(model.before.values())
    for case, own in _by_case(model.results.values()).items():
        if own.figures or own.memory or own.speed:
            old = before.get(case)
            yield _card(case, {"baseline": old, "candidate": own} if old else {"candidate": own})


def _by_case(results: Iterable[Result]) -> dict[str, _Measured]:
    measured: defaultdict[str, _Measured] = defaultdict(_Measured)
    for result in (each for each in results if each.rule in (STRESS, LIMITS, LEAK, SPEED)):
        own = measured[result.case]
        own.figures, own.speed = result.stress or own.figures, result.speed or own.speed
        own.memory |= {trace.device: trace for trace in result.memory}
        if result.outcome is Outcome.FAILED:
            own.symptoms.append(result.symptom or "broke")
    return measured


def _card(name: str, sides: Mapping[str, _Measured]) -> Element:
    symptoms = sides["candidate"].symptoms
    state = "failed" if symptoms else "passed"
    badge = tag("span", f"✕ {', '.join(symptoms)}", class_="badge failed") if symptoms else None
    caption = tag("figcaption", tag("b", tag("bdi", name), " under load"), badge)
    legend = tag("small", "A dashed line is the baseline.") if "baseline" in sides else None
    parts = (*_plots(sides), legend, facts(dict(_facts(sides))))
    return tag("figure", caption, *parts, class_=f"card load {state}")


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
