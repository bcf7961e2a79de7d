"""Count the requests that each model gets, and its different answers."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from pytest_servecheck.core.progress import current_work
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.user_models.budget import Budget
from pytest_servecheck.user_models.inputs import digest

SAMPLES, GENERATED = "samples", "generated"
# The kind of a check's own requests. Those of any other are repeats.
_KINDS = {
    "model.outputs": "saved for a gate",
    "model.batch-axis": "batches",
    "model.batch-rows": "batches",
    "model.hidden-batch": "batches",
    "model.largest-request": "batches",
    "model.concurrent": "concurrent",
    **dict.fromkeys(("model.stress", "model.limits", "model.leak"), "under load"),
    "model.edge-inputs": "edge inputs",
    **dict.fromkeys(
        (
            *("model.carry-over", "model.content"),
            *("model.padding", "model.reference", "model.varied-inputs"),
        ),
        "varied",
    ),
}


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._counts_answers = True
        # That of the current check's model.
        self.budget = Budget()
        self.begin("", "")

    def begin(self, rule: str, model: str) -> None:
        """From here on, count for this check."""
        self._kind, self._model = _KINDS.get(rule, "repeats"), model
        self.work = current_work()
        self.requests: Counter[str] = Counter()
        # Those that no earlier check of the model got.
        self.new_answers = 0

    @contextmanager
    def of_kind(self, kind: str) -> Iterator[None]:
        before, self._kind = self._kind, kind
        try:
            with self.budget.sparing(is_counted=False) if kind == SAMPLES else nullcontext():
                yield
        finally:
            self._kind = before

    @contextmanager
    def without_answers(self) -> Iterator[None]:
        """For more of them than should be held in memory. The caller adds to `new_answers`."""
        self._counts_answers = False
        try:
            yield
        finally:
            self._counts_answers = True

    def count_requests(self, model: str, count: int) -> None:
        if model == self._model:
            with self._lock:
                self.requests[self._kind] += count
            self.work.count_requests(count)

    def count_answer(self, model: str, responses: Sequence[Tensors]) -> None:
        if model == self._model and responses and self._counts_answers:
            key = "".join(digest(each)[:16] for each in responses)
            with self._lock:
                self.new_answers += key not in self._seen[model]
                self._seen[model].add(key)
