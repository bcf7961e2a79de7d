"""Count the requests whose answers differ, and keep only the worst few."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_servecheck.core.compare import EXACT, mismatches
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.tensors import Array, Tensors, datatype_of, to_raw
from pytest_servecheck.core.text import counted, printable, shorten
from pytest_servecheck.report.answer_log import LoggedAnswer
from pytest_servecheck.report.request_records import ByRequest, ShownRequest
from pytest_servecheck.user_models.measures import (
    Meaning,
    distance,
    meaning_of,
    show,
    word_diff,
)

_SHOWN, _CHARACTERS = 5, 400


@dataclass
class _Output:
    """Over all requests."""

    meaning: Meaning
    requests: int = 0
    changed: int = 0
    other_top: int = 0
    cosine: float = 1.0
    largest: float = 0.0

    def __str__(self) -> str:
        of_all = f"of {counted(self.requests, 'request')}"
        measure = {
            "embedding": f"; the lowest cosine is {self.cosine:.6f}",
            "scores": f"; the top class agrees in {self.requests - self.other_top:,} {of_all}",
            "numbers": f"; the largest difference is {self.largest:.3g}",
        }
        return f"it differs in {self.changed:,} {of_all}{measure.get(self.meaning, '')}."


@dataclass(frozen=True)
class _Changed:
    size: float
    words: str
    old: LoggedAnswer | None
    new: LoggedAnswer
    names: Collection[str]


class RequestChanges:
    def __init__(
        self, against: Literal["baseline", "expected", "answers"], settings: ModelSettings
    ) -> None:
        self._against, self._settings = against, settings
        self.compared = self.changed = 0
        self._outputs: dict[str, _Output] = {}
        self._worst: list[_Changed] = []

    def add(self, old: LoggedAnswer | None, new: LoggedAnswer, names: Collection[str] = ()) -> None:
        """`names` are the outputs that differ by more than they may."""
        self.compared += 1
        if old is None or old.refusal or new.refusal:
            if (was := old.refusal if old else "") != new.refusal:
                words = f"{was or 'answered'}, and now {new.refusal or 'answered'}"
                is_gate = self._against == "baseline"
                self._keep(_Changed(math.inf, words if is_gate else new.refusal, old, new, ()))
            return
        given = dict.fromkeys(name for each in old.responses for name in each)
        found = {name: self._measure(name, old, new, name in names) for name in given}
        if names:
            sizes = [found.get(name, (math.inf, "")) for name in names]
            words = "; ".join(f"{name}: {found[name][1]}" for name in names if name in found)
            self._keep(_Changed(max(sizes)[0], words or "it has other outputs", old, new, names))

    def summary(self) -> ByRequest:
        return ByRequest(
            against=self._against,
            compared=self.compared,
            changed=self.changed,
            measures=[printable(f"{name}: {each}") for name, each in self._outputs.items()],
            worst=list(map(self._shown, self._worst)),
        )

    def _keep(self, request: _Changed) -> None:
        self.changed += 1
        if len(self._worst) < _SHOWN or request.size > self._worst[-1].size:
            self._worst = sorted([*self._worst, request], key=lambda each: -each.size)[:_SHOWN]

    def _measure(
        self, name: str, old: LoggedAnswer, new: LoggedAnswer, has_changed: bool
    ) -> tuple[float, str]:
        was, now = values_of(name, old.responses), values_of(name, new.responses)
        if name not in self._outputs:
            self._outputs[name] = _Output(meaning_of(name, was[0], self._settings))
        output = self._outputs[name]
        output.requests, output.changed = output.requests + 1, output.changed + has_changed
        if forms_of(was) != forms_of(now):
            output.other_top += 1
            return 3, f"it was {_forms(was)}, and is {_forms(now)}"
        found = [distance(output.meaning, *both) for both in unequal_pairs(was, now)]
        output.other_top += not all(each.same_top for each in found)
        output.cosine = min([output.cosine, *(each.cosine for each in found)])
        output.largest = max([output.largest, *(each.largest for each in found)])
        return max(((each.size, each.words) for each in found), default=(0, "it is the same"))

    def _shown(self, request: _Changed) -> ShownRequest:
        old, new = request.old, request.new
        texts = {}
        if not self._settings.private:
            texts = {"inputs": new.shown, "old": self._answer(old, new, request.names)}
            texts["new"] = self._answer(new, old, request.names)
            texts["diff"] = "; ".join(_diffs(old, new, request.names)) if old else ""
        return ShownRequest(
            origin=new.origin,
            is_sample=True,
            difference=printable(request.words),
            **{key: printable(shorten(text, _CHARACTERS)) for key, text in texts.items()},
        )

    def _answer(
        self, own: LoggedAnswer | None, other: LoggedAnswer | None, names: Collection[str]
    ) -> str:
        """Of each output, the first response that differs, from its first value that does."""
        if own is None or own.refusal:
            return own.refusal if own else ""
        parts = []
        for name in names or next(iter(own.responses), ()):
            ours, theirs = (
                values_of(name, each.responses if each else ()) for each in (own, other)
            )
            values, start = next(iter(ours), None), 0
            if forms_of(ours) == forms_of(theirs) and (
                both := next(unequal_pairs(ours, theirs), None)
            ):
                values, start = both[0], int(mismatches(*both, EXACT).argmax())
            if values is not None:
                meaning = meaning_of(name, values, self._settings)
                parts.append(f"{name} = {show(values, meaning, start)}")
        return "; ".join(parts) or "no such output"


def values_of(name: str, responses: Sequence[Tensors]) -> list[Array]:
    return [each[name] for each in responses if name in each]


def forms_of(arrays: Sequence[Array]) -> list[tuple[object, ...]]:
    return [(each.dtype, each.shape) for each in arrays]


def unequal_pairs(was: Sequence[Array], now: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
    return ((a, b) for a, b in zip(was, now, strict=True) if to_raw(a) != to_raw(b))


def _forms(arrays: Sequence[Array]) -> str:
    first = f"{datatype_of(arrays[0])} {list(arrays[0].shape)}" if arrays else "missing"
    return f"{len(arrays)} responses, from {first}" if len(arrays) > 1 else first


def _diffs(old: LoggedAnswer, new: LoggedAnswer, names: Collection[str]) -> Iterator[str]:
    for name in names:
        sides = [values_of(name, each.responses) for each in (old, new)]
        if all(side and all(each.dtype == object for each in side) for side in sides):
            texts = ([item for each in side for item in each.flat] for side in sides)
            if diff := word_diff(*texts):
                yield diff
