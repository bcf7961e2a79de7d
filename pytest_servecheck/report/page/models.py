"""A view for each of the user's models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.report.accounts import ModelAccount, State, Step
from pytest_servecheck.report.basis import BASIS
from pytest_servecheck.report.failure import split_message, with_change
from pytest_servecheck.report.gate_records import Difference, Recording
from pytest_servecheck.report.overview import section_of
from pytest_servecheck.report.page.drift import drift_cards
from pytest_servecheck.report.page.elements import Content, facts, section, tag
from pytest_servecheck.report.page.requests import request_cards
from pytest_servecheck.report.page.stress import load_cards
from pytest_servecheck.report.stress_records import rounded
from pytest_servecheck.report.verdict_text import grouped

# Each has a sign and a word, so that colour is never the only cue.
_LOOKS = {
    State.BLOCKED: ("■", "blocks"),
    State.FAILED: ("✕", "failed"),
    State.NO_VERDICT: ("○", "not-run"),
    State.NOT_RUN: ("○", "not-run"),
    State.ACCEPTED: ("~", "accepted"),
    State.SAFE: ("✓", "passed"),
    State.PASSED: ("✓", "passed"),
}
# Each figure's field, heading, unit, and the factor that gives that unit.
_COSTS = (
    ("load_seconds", "Load time", "s", 1),
    ("latency_seconds", "Median latency", "ms", 1e3),
    ("memory_bytes", "Server memory", "MB", 1e-6),
)
_VERBATIM = ("Evidence", "Log", "Repeat")


def models_section(models: Sequence[ModelAccount]) -> Element | None:
    """Only a lone view, or a lone fault, begins open: the list of them all comes first."""
    bad = [each for each in models if each.state.is_bad] or models
    views = (_view(each, is_open=len(bad) == 1 and each is bad[0]) for each in models)
    return section("models", "Models", tag("div", *views, class_="models")) if models else None


def _view(model: ModelAccount, *, is_open: bool) -> Element:
    name = tag("b", tag("bdi", model.label))
    title = tag("summary", name, tag("span", _badge(model.state)), tag("span", model.gist))
    body = tag("div", *_parts(model))
    return tag("details", title, body, class_="model", open=is_open)


def _badge(state: State) -> Element:
    sign, look = _LOOKS[state]
    return tag("span", f"{sign} {state.value}", class_=f"badge {look}")


def _parts(model: ModelAccount) -> Iterator[Element]:
    counts = [f"{n:,} {each.value}" for each in Outcome if (n := len(model.ended(each)))]
    yield tag("h3", BASIS)
    yield tag("p", f"Its checks: {', '.join(counts)}. {model.basis}", class_="basis")
    if model.steps:
        yield tag("h3", "Steps")
        yield tag("ol", *map(_step, model.steps), class_="steps")
    for result, found in model.changed_requests:
        yield tag("h3", f"{result.selector}: {found.headline}")
        yield from (tag("p", line) for line in found.measures)
        yield request_cards(found)
    for difference in (*model.faults, *model.accepted):
        yield from _fault(model, difference)
    lists = {
        "Failing on both sides": grouped(model.still_failing),
        "Fixed": grouped(model.own(model.verdict.fixed)) if model.verdict else [],
        "Warnings": model.warnings,
        "Not run": section_of(model.ended(Outcome.NOT_RUN)).lines,
    }
    for heading, lines in lists.items():
        if lines:
            yield from (tag("h3", heading), tag("ul", *(tag("li", line) for line in lines)))
    if cards := [*drift_cards(model), *load_cards(model), *_cost_cards(model)]:
        yield from (tag("h3", "Figures"), tag("div", *cards, class_="cards"))


def _step(step: Step) -> Element:
    name = tag("b", tag("bdi", step.model))
    state = _badge(step.state) if step.state else None
    mark = tag("em", "the fault begins here") if step.is_faulty else None
    return tag("li", name, state, mark, class_="faulty" if step.is_faulty else None)


def _fault(model: ModelAccount, difference: Difference) -> Iterator[Element]:
    result, told = model.results.get(difference.selector), {"Change": difference.text}
    heading = difference.selector
    if result and result.outcome in (Outcome.FAILED, Outcome.KNOWN):
        heading, told = split_message(result)[0], with_change(result, difference.text)
        if result.by_request and result.by_request.changed:
            # The cards above are its evidence.
            told.pop("Evidence", None)
    entries: dict[str, Content] = {"Accepted": difference.reason}
    entries |= {k: tag("pre", v) if k in _VERBATIM else v for k, v in told.items()}
    yield tag("h3", heading)
    yield facts(entries)


def _cost_cards(model: ModelAccount) -> Iterator[Element]:
    for selector, result in model.results.items():
        old = model.before.get(selector)
        sides = [old.recording if old else None] * bool(model.verdict) + [result.recording]
        if any(sides):
            costs = {name: _cost(sides, field, unit, scale) for field, name, unit, scale in _COSTS}
            caption = tag("figcaption", tag("b", tag("bdi", result.case), " alone"))
            note = tag("small", "Memory is the whole server's, without the GPU's.")
            yield tag("figure", caption, facts(costs), note, class_="card costs")


def _cost(sides: list[Recording | None], field: str, unit: str, scale: float) -> Content:
    values = [getattr(side, field, None) for side in sides]
    shown = ["not measured" if v is None else f"{rounded(v * scale)} {unit}" for v in values]
    before, after = values[0], values[-1]
    if before is None and after is None:
        return shown[0]
    ratio = f" \N{MULTIPLICATION SIGN}{after / before:.2f}" if before and after else ""
    return tag("span", " → ".join(shown), tag("b", ratio) if len(values) > 1 else None)
