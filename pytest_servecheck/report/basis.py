"""What each model's result rests on: its requests, its answers, and what they were held against."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted
from pytest_servecheck.report.records import Result

BASIS = "What this rests on"
NO_VALUES = "No values were given to hold the outputs against."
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


class Basis:
    """Of one model's results."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._results = results
        self.requests = sum((Counter(each.requests) for each in results), Counter[str]())
        judged = {each.rule for each in results if each.outcome in (Outcome.PASSED, Outcome.FAILED)}
        self.truths = [words for rule, words in _TRUTHS.items() if rule in judged]
        self.truths += ["the baseline"] * any(each.drift for each in results)
        self._oracles = dict.fromkeys(words for rule, words in _ORACLES.items() if rule in judged)

    @property
    def has_samples(self) -> bool:
        recorded = (each.recording for each in self._results if each.recording)
        return "samples" in self.requests or any(each.samples for each in recorded)

    def gist(self) -> str:
        truths = " and ".join(self.truths)
        against = f"held against {truths}" if truths else "no right answer given"
        if not self.requests:
            # An earlier release did not count them.
            return against if truths else "no request counted"
        moved = ", moved to the CPU" * bool(moved_in(self._results))
        return f"{counted(self.requests.total(), 'request')}, {against}{moved}"

    def __str__(self) -> str:
        if not self.requests:
            return ""
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.requests.items())
        answers = counted(sum(each.new_answers for each in self._results), "different answer")
        against = ", ".join([*self.truths, *self._oracles]) or "nothing"
        lack = "" if self.truths else " No right answer was given."
        sent, names = counted(self.requests.total(), "request"), moved_in(self._results)
        moved = f" {names} asked for a GPU, and ran on the CPU." if names else ""
        return f"{sent} ({kinds}), {answers}. Held against {against}.{lack}{moved}"


def basis_lines(results: Iterable[Result]) -> list[str]:
    """A line for each model of one target that was sent a request."""
    by_model: defaultdict[str | None, list[Result]] = defaultdict(list)
    for each in results:
        by_model[each.model].append(each)
    return [f"{name}: {basis}" for name, own in by_model.items() if (basis := str(Basis(own)))]


def moved_in(results: Iterable[Result]) -> str:
    """The names of the models that were moved to the CPU."""
    return ", ".join(sorted({name for each in results for name in each.moved_to_cpu}))
