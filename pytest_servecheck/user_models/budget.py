"""The time that one model may spend in answering our requests, and which checks get it."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import takewhile

from pytest_servecheck.core.outcome import OutOfTime

# The checks that can be cut, those that tell most for each request first, with about as many
# requests as each sends to a slow model. Any other is the user's own demand, or a precondition.
REQUESTS = {
    "model.repeatable": 4,
    "model.outputs": 12,
    "model.batch-axis": 10,
    "model.batch-rows": 3,
    "model.stops": 3,
    "model.streams": 8,
    "model.transports": 3,
    "model.row-form": 2,
    "model.other-signatures": 4,
    "model.each-output": 2,
    "model.carry-over": 6,
    "model.padding": 3,
    "model.content": 8,
    "model.hidden-batch": 4,
    "model.largest-request": 6,
    "model.varied-inputs": 6,
    "model.concurrent": 28,
    "model.edge-inputs": 20,
    "model.speed": 20,
    "model.stress": 8,
    "model.leak": 20,
}


class Budget:
    """Of one version of one model. Loads, samples and traffic under load do not count."""

    def __init__(self, label: str = "", seconds: float = math.inf) -> None:
        self._label, self.seconds = label, seconds
        self._spent = 0.0
        # One request may meet a stall, so the quickest stands for them all.
        self._quickest = math.inf
        self._lock = threading.Lock()
        self._in_flight, self._since = 0, 0.0
        self._is_counting = True
        self.begin("", ())

    def begin(self, rule: str, later: Collection[str]) -> None:
        """From here on, spend for this check. `later` are the model's checks that follow it."""
        self._may_cut = rule in REQUESTS
        better = takewhile(lambda each: each != rule, REQUESTS)
        self._reserved = sum(REQUESTS[each] for each in better if each in later)
        # A check that could not finish is not begun.
        self._next = REQUESTS.get(rule, 1)
        self.cut: OutOfTime | None = None

    @contextmanager
    def sparing(self, *, is_counted: bool) -> Iterator[None]:
        """For requests that are sent whatever is left."""
        before = self._may_cut, self._is_counting
        self._may_cut, self._is_counting = False, is_counted and self._is_counting
        try:
            yield
        finally:
            self._may_cut, self._is_counting = before

    def require_time(self) -> None:
        if not self._may_cut:
            return
        each_s = self._quickest if math.isfinite(self._quickest) else 0
        if self.cut or self._spent + (self._next + self._reserved) * each_s > self.seconds:
            self.cut = OutOfTime(
                f"The time budget of {self._label}, {self.seconds:g} s, left no time for this. "
                "Raise its 'time-budget', or waive the check."
            )
            raise self.cut
        self._next = 1

    @contextmanager
    def request(self) -> Iterator[None]:
        """Requests that are under way at once count once."""
        self.require_time()
        began = time.monotonic()
        with self._lock:
            self._since = self._since if self._in_flight else began
            self._in_flight += 1
        try:
            yield
            self._quickest = min(self._quickest, time.monotonic() - began)
        finally:
            with self._lock:
                self._in_flight -= 1
                if self._is_counting and not self._in_flight:
                    self._spent += time.monotonic() - self._since
