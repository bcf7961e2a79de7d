"""Send requests from many threads, time each, and have each answer checked."""

from __future__ import annotations

import random
import threading
import time
from array import array
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.waiting import in_background

_Answer = TypeVar("_Answer")
# It gets a function that tells how many requests have ended by now.
_Watch = Callable[[Callable[[], int]], bool]
_WATCH_EVERY_S = 0.05
# Explaining a wrong answer is slow, and more of them say nothing new.
_ENOUGH_FAULTS = 20


@dataclass(frozen=True)
class Workload(Generic[_Answer]):
    """Each function gets the request's number. `send` and `verify` fail with CheckFailed."""

    send: Callable[[int], _Answer]
    verify: Callable[[int, _Answer], None] | None = None
    # Whether an error is the server's way to turn away what its queue has no room for.
    is_shed: Callable[[CheckFailed], bool] = lambda _: False


@dataclass(frozen=True)
class Demand:
    """It lasts until both `seconds` have passed and `requests` were sent."""

    callers: int
    seconds: float = 0.0
    requests: int = 0
    # Requests a second, at random moments. Without it, each caller sends when it has its answer.
    rate: float | None = None
    # The number of the first request.
    first: int = 0


@dataclass
class Spell:
    """What one spell of traffic met."""

    demand: Demand
    # Of those that were answered. With a rate, each counts from the moment when it was due.
    latencies: array[float] = field(default_factory=lambda: array("d"))
    seconds: float = 0.0
    # Our own process's.
    cpu_seconds: float = 0.0
    shed: int = 0
    checked: int = 0
    # By symptom, and the first of them.
    errors: Counter[str] = field(default_factory=Counter)
    first_error: CheckFailed | None = None
    wrong: int = 0
    first_wrong: CheckFailed | None = None
    # `watch` ended it.
    was_cut: bool = False

    @property
    def requests(self) -> int:
        return len(self.latencies) + self.shed + self.errors.total()

    @property
    def throughput(self) -> float:
        return len(self.latencies) / self.seconds if self.seconds else 0.0


def drive(workload: Workload[_Answer], demand: Demand, watch: _Watch | None = None) -> Spell:
    """`watch` is called now and then, and returns True to stop."""
    return _Driver(workload, demand).run(watch)


class _Driver(Generic[_Answer]):
    def __init__(self, workload: Workload[_Answer], demand: Demand) -> None:
        self._workload, self._demand = workload, demand
        self._spell = Spell(demand)
        self._lock = threading.Lock()
        self._go, self._stop = threading.Event(), threading.Event()
        self._sent = 0
        self._began = self._due = self._ended = 0.0
        # Seeded, so that both sides of a gate meet the same bursts.
        self._gaps = random.Random(0)

    def run(self, watch: _Watch | None) -> Spell:
        spell = self._spell
        try:
            callers = [in_background(self._call) for _ in range(self._demand.callers)]
            cpu = time.process_time()
            self._began = self._due = self._ended = time.perf_counter()
            self._go.set()
            while (state := wait(callers, _WATCH_EVERY_S, FIRST_EXCEPTION)).not_done:
                for each in state.done:
                    each.result()
                if watch and not self._stop.is_set() and watch(self._count):
                    spell.was_cut = True
                    self._stop.set()
            for each in callers:
                each.result()
        finally:
            self._stop.set()
            self._go.set()
        spell.seconds, spell.cpu_seconds = self._ended - self._began, time.process_time() - cpu
        return spell

    def _count(self) -> int:
        with self._lock:
            return self._spell.requests

    def _call(self) -> None:
        __tracebackhide__ = True
        self._go.wait()
        while turn := self._next():
            number, due = turn
            if due and self._stop.wait(max(due - time.perf_counter(), 0)):
                return
            began = due or time.perf_counter()
            try:
                answer = self._workload.send(number)
            except CheckFailed as error:
                self._count_error(error)
            else:
                ended = time.perf_counter()
                with self._lock:
                    self._spell.latencies.append(ended - began)
                    self._ended = max(self._ended, ended)
                self._verify(number, answer)

    def _next(self) -> tuple[int, float] | None:
        """The request's number, and when it is due if there is a rate."""
        demand = self._demand
        with self._lock:
            if demand.rate:
                self._due += self._gaps.expovariate(demand.rate)
            # Also by the clock: a server that cannot keep up is not sent all of its backlog.
            is_over = max(self._due, time.perf_counter()) - self._began >= demand.seconds
            if self._stop.is_set() or (is_over and self._sent >= demand.requests):
                return None
            self._sent += 1
            return demand.first + self._sent - 1, self._due if demand.rate else 0.0

    def _count_error(self, error: CheckFailed) -> None:
        spell = self._spell
        with self._lock:
            self._ended = time.perf_counter()
            if self._workload.is_shed(error):
                spell.shed += 1
                return
            spell.errors[error.symptom] += 1
            spell.first_error = spell.first_error or error
            # Each further request to a server that hangs would wait out its deadline.
            if spell.errors.total() >= _ENOUGH_FAULTS or error.symptom == "hang":
                self._stop.set()

    def _verify(self, number: int, answer: _Answer) -> None:
        if self._workload.verify is None:
            return
        spell, fault = self._spell, None
        try:
            self._workload.verify(number, answer)
        except CheckFailed as failure:
            fault = failure
        with self._lock:
            spell.checked += 1
            spell.wrong += fault is not None
            spell.first_wrong = spell.first_wrong or fault
            if spell.wrong >= _ENOUGH_FAULTS:
                self._stop.set()
