"""Count the requests whose answers differ, and keep only the worst few."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_servecheck.core.compare import EXACT, mismatches
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.tensors import Array, Tensors, datatype_of, to_raw
from pytest_servecheck.core.text import counted, printable, shorten
from pytest_servecheck.report.answer_log import LoggedAnswer, request_key
from pytest_servecheck.report.request_records import (
    ByRequest,
    Part,
    ShownRequest,
    ShownTensor,
    TopClass,
)
from pytest_servecheck.user_models.measures import (
    Meaning,
    distance,
    meaning_of,
    show,
    top_classes,
    word_diff,
)
from pytest_servecheck.user_models.thumbnails import thumbnail

_SHOWN, _CHARACTERS, _TENSORS_DRAWN = 5, 400, 6
# By output, the names of its classes.
Labels = Mapping[str, Sequence[str]]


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
        self,
        against: Literal["baseline", "expected", "answers"],
        settings: ModelSettings,
        labels: tuple[Labels, Labels] = ({}, {}),
    ) -> None:
        """`labels` are those of the old answers and of the new."""
        self._labels = dict(zip(("old", "new"), labels, strict=True))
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

    def summary(self, requests: Iterable[Tensors] = ()) -> ByRequest:
        """`requests` are all that were sent. They are read only if the worst are to be drawn."""
        inputs = self._images_among(requests)
        return ByRequest(
            against=self._against,
            compared=self.compared,
            changed=self.changed,
            measures=[printable(f"{name}: {each}") for name, each in self._outputs.items()],
            worst=[self._shown(each, inputs.get(each.new.key, {})) for each in self._worst],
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
            labels = self._labels["old"].get(name, ())
            self._outputs[name] = _Output(meaning_of(name, was[0], self._settings, labels))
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

    def _images_among(self, requests: Iterable[Tensors]) -> dict[bytes, Tensors]:
        """The inputs of the worst, by their hash, unless the first request has no image."""
        wanted, found = {each.new.key for each in self._worst}, {}
        for number, inputs in enumerate(requests if wanted and not self._settings.private else ()):
            if not number and not any(thumbnail(*each) for each in inputs.items()):
                break
            if (key := request_key(inputs)) in wanted:
                found[key] = inputs
                if len(found) == len(wanted):
                    break
        return found

    def _shown(self, request: _Changed, inputs: Tensors) -> ShownRequest:
        old, new = request.old, request.new
        shown = ShownRequest(origin=new.origin, difference=printable(request.words))
        if self._settings.private:
            return shown
        given = [_drawn("inputs", name, values) for name, values in inputs.items()]
        before = list(self._answer("old", old, new, request.names))
        after = list(self._answer("new", new, old, request.names))
        shown.inputs = _cut(new.shown or _joined(given))
        shown.old, shown.new = (
            _cut(own.refusal or _joined(tensors) or "no such output") if own else ""
            for own, tensors in ((old, before), (new, after))
        )
        shown.diff = _cut("; ".join(_diffs(old, new, request.names))) if old else ""
        for tensors in (given, before, after):
            if any(each.jpeg or each.classes for each in tensors):
                shown.tensors += tensors[:_TENSORS_DRAWN]
        return shown

    def _answer(
        self,
        part: Part,
        own: LoggedAnswer | None,
        other: LoggedAnswer | None,
        names: Collection[str],
    ) -> Iterator[ShownTensor]:
        """Of each output, the first response that differs, from its first value that does."""
        for name in (names or next(iter(own.responses), ())) if own else ():
            ours, theirs = (
                values_of(name, each.responses if each else ()) for each in (own, other)
            )
            values, start = next(iter(ours), None), 0
            if forms_of(ours) == forms_of(theirs) and (
                both := next(unequal_pairs(ours, theirs), None)
            ):
                values, start = both[0], int(mismatches(*both, EXACT).argmax())
            if values is not None:
                labels = self._labels[part].get(name, ())
                is_scores = meaning_of(name, values, self._settings, labels) == "scores"
                tops = top_classes(values, start, labels) if is_scores else []
                yield _drawn(part, name, values, start, tops)


def _drawn(
    part: Part, name: str, values: Array, start: int = 0, tops: Sequence[tuple[str, float]] = ()
) -> ShownTensor:
    classes = [TopClass(label=_cut(label), score=score) for label, score in tops]
    text = ", ".join(f"{each.label} ({each.score:.4g})" for each in classes) or show(values, start)
    jpeg = "" if classes else thumbnail(name, values)
    return ShownTensor(part=part, name=name, text=_cut(text), jpeg=jpeg, classes=classes)


def _joined(tensors: Iterable[ShownTensor]) -> str:
    return "; ".join(f"{each.name} = {each.text}" for each in tensors)


def _cut(text: str) -> str:
    return printable(shorten(text, _CHARACTERS))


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
