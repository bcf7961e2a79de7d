"""What each model's result rests on: its requests, its answers, and what they were held against."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted
from pytest_servecheck.report.records import Result

BASIS = "What this rests on"
# These know the right answer, or what it was.
_TRUTHS = {"model.expected": "expected values", "model.reference": "the reference"}
_ORACLES = {
    "model.as-declared": "its declaration",
    **dict.fromkeys(("model.repeatable", "model.carry-over"), "repeats"),
    **dict.fromkeys(("model.batch-rows", "model.concurrent", "model.stress"), "rows alone"),
    "model.streams": "streams",
    "model.padding": "unpadded rows",
    "model.transports": "other transports",
}


def basis_lines(results: Iterable[Result], *, name_targets: bool = False) -> list[str]:
    """A line for each model that was sent a request."""
    by_model: defaultdict[str, list[Result]] = defaultdict(list)
    for each in results:
        by_model[f"{each.model} on {each.target}" if name_targets else each.model or ""].append(
            each
        )
    sent = {name: own for name, own in by_model.items() if any(each.requests for each in own)}
    return [f"{name}: {_basis(own)}" for name, own in sent.items()]


def _basis(results: list[Result]) -> str:
    requests = sum((Counter(each.requests) for each in results), Counter[str]())
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in requests.items())
    answers = counted(sum(each.new_answers for each in results), "different answer")
    judged = {each.rule for each in results if each.outcome in (Outcome.PASSED, Outcome.FAILED)}
    truths = [words for rule, words in _TRUTHS.items() if rule in judged]
    truths += ["the baseline"] * any(each.drift for each in results)
    oracles = dict.fromkeys(words for rule, words in _ORACLES.items() if rule in judged)
    against = ", ".join([*truths, *oracles]) or "nothing"
    lack = "" if truths else " No right answer was given."
    sent = counted(requests.total(), "request")
    moved = f" {names} asked for a GPU, and ran on the CPU." if (names := moved_in(results)) else ""
    return f"{sent} ({kinds}), {answers}. Held against {against}.{lack}{moved}"


def moved_in(results: Iterable[Result]) -> str:
    """The names of the models that were moved to the CPU."""
    return ", ".join(sorted({name for each in results for name in each.moved_to_cpu}))
