"""Hold the two sides' answers to every sample against each other, one request at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.progress import working_on
from pytest_servecheck.core.tensors import FLOATS, Array, datatype_of
from pytest_servecheck.gate.drift import without_noise
from pytest_servecheck.gate.pairing import Call, Pair, Spread
from pytest_servecheck.report.answer_log import AnswerLog, LoggedAnswer, request_key
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.tensor_store import load_requests
from pytest_servecheck.user_models.comparison import Comparer
from pytest_servecheck.user_models.inputs import digest
from pytest_servecheck.user_models.measures import glimpse
from pytest_servecheck.user_models.model_run import is_among
from pytest_servecheck.user_models.request_changes import (
    RequestChanges,
    forms_of,
    unequal_pairs,
    values_of,
)


class SideAnswers:
    """A report of an earlier servecheck has no log, and holds its samples among its calls."""

    def __init__(self, recording: Recording, folder: Path, calls: Mapping[str, Call]) -> None:
        self._log = AnswerLog.stored(folder, recording.traffic) if recording.traffic else None
        self.labels = recording.labels
        self._saved: dict[bytes, LoggedAnswer] = {}
        for inputs in load_requests(recording, folder):
            key, call = request_key(inputs), calls[digest(inputs)]
            self._saved[key] = LoggedAnswer(key, call.sample, "", call.responses, glimpse(inputs))

    def samples(self) -> Iterable[LoggedAnswer]:
        return self._log or [each for each in self._saved.values() if each.origin]

    def find(self, key: bytes) -> LoggedAnswer | None:
        return (self._log and self._log.find(key)) or self._saved.get(key)

    def has(self, key: bytes) -> bool:
        return key in self._saved or bool(self._log and self._log.has(key))

    def shown(self, answer: LoggedAnswer) -> str:
        return answer.shown or self._saved.get(answer.key, answer).shown

    def close(self) -> None:
        if self._log:
            self._log.close()


@dataclass
class Unpaired:
    """Samples that only one side was sent."""

    count: int = 0
    first: str = ""

    def add(self, origin: str) -> None:
        self.count, self.first = self.count + 1, self.first or origin

    def __str__(self) -> str:
        return self.first + f" and {self.count - 1:,} more" * (self.count > 1)


@dataclass
class Replay:
    changes: RequestChanges
    only_old: Unpaired = field(default_factory=Unpaired)
    only_new: Unpaired = field(default_factory=Unpaired)
    refused_by_both: int = 0
    # The baseline's answers differ from each other.
    depends_on_input: bool = False
    # By output, the first values that differ by more than they may.
    first_changed: dict[str, Pair] = field(default_factory=dict)


class ReplayJudge:
    """What the saved requests showed of each output's scale and noise holds for all requests."""

    def __init__(
        self,
        baseline: Recording,
        pairs: Mapping[str, Sequence[Pair]],
        settings: ModelSettings,
        comparer: Comparer,
    ) -> None:
        self._unsteady, self._settings, self._comparer = baseline.unsteady, settings, comparer
        self._spreads = {name: _largest_spreads(own) for name, own in pairs.items()}

    def compare(self, old: SideAnswers, new: SideAnswers) -> Replay:
        """Raises CheckFailed if the user's own comparison breaks."""
        changes = RequestChanges("baseline", self._settings, (old.labels, new.labels))
        found, first = Replay(changes), None
        with closing(old), closing(new), working_on("comparing the answers") as work:
            for after in new.samples():
                work.count_requests()
                if (before := old.find(after.key)) is None:
                    found.only_new.add(after.origin)
                    continue
                changed = dict(self._changed(before, after))
                for name, pair in changed.items():
                    if pair:
                        found.first_changed.setdefault(name, pair)
                found.changes.add(before, replace(after, shown=new.shown(after)), changed.keys())
                found.refused_by_both += bool(before.refusal) and before.refusal == after.refusal
                if not (found.depends_on_input or before.refusal):
                    first = first or before
                    found.depends_on_input = any(self._changed(first, before))
            for before in (each for each in old.samples() if not new.has(each.key)):
                found.only_old.add(before.origin)
        return found

    def _changed(self, old: LoggedAnswer, new: LoggedAnswer) -> Iterator[tuple[str, Pair | None]]:
        """Each output that differs. One whose form does has no pair."""
        if old.refusal or new.refusal:
            return
        for name in dict.fromkeys(name for each in old.responses for name in each):
            was, now = values_of(name, old.responses), values_of(name, new.responses)
            if name in self._unsteady:
                continue
            if forms_of(was) != forms_of(now):
                yield name, None
            elif not is_among(name, self._settings.random):
                pairs = (self._pair(name, new.origin, *each) for each in unequal_pairs(was, now))
                if pair := next((each for each in pairs if not self._agrees(name, each)), None):
                    yield name, pair

    def _pair(self, name: str, origin: str, old: Array, new: Array) -> Pair:
        call, spreads = Call(origin, origin, 0, (), (), ()), self._spreads.get(name)
        if not spreads or datatype_of(old) not in FLOATS:
            return Pair(call, old, new)
        largest = max(float(each.max(initial=0)) for each in spreads.values())
        spread = Spread(spreads.get(old.shape, np.full(old.shape, largest)), 1)
        return Pair(call, old, new, spread, spread)

    def _agrees(self, name: str, pair: Pair) -> bool:
        try:
            self._comparer.assert_agree(name, without_noise(pair), pair.old, "other", explain=False)
        except CheckFailed as failure:
            if failure.symptom == "bad setting":
                raise
            return False
        return True


def _largest_spreads(pairs: Sequence[Pair]) -> dict[tuple[int, ...], Array]:
    """By shape, for each value: its largest spread on the baseline, in any saved request."""
    spreads: dict[tuple[int, ...], Array] = {}
    for pair in pairs:
        if pair.old_spread:
            spreads[pair.old.shape] = np.fmax(
                spreads.get(pair.old.shape, 0.0), pair.old_spread.values
            )
    return spreads
