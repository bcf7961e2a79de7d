"""One model under load: its figures, its faults, and its server's memory meanwhile."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_servecheck.core.progress import current_work
from pytest_servecheck.core.stress_settings import MOST_CALLERS, StressSettings
from pytest_servecheck.launchers.memory import Machine
from pytest_servecheck.protocols.text.completions import Completion
from pytest_servecheck.report.stress_records import StressFigures
from pytest_servecheck.stress.driver import Demand, Spell, Workload
from pytest_servecheck.stress.figures import figures_of, least_requests
from pytest_servecheck.stress.leaks import MemoryWatch

if TYPE_CHECKING:
    from pytest_servecheck.harness.server import Server

# Who asks for longer traffic wants to see whether a larger cache fills up.
_ENOUGH_GROWTH_A_SECOND = 2**27


class StressRun(ABC):
    """A kind of model says what its requests are, and all kinds are measured alike."""

    def __init__(self, server: Server, settings: StressSettings, callers: int) -> None:
        self.server, self.settings = server, settings
        # Those of a closed loop.
        self.callers = callers
        self.memory = _watch_memory(server, settings)
        self.spells: list[Spell] = []
        self.measured: Spell | None = None
        # None unless the measured spell got an answer.
        self.figures: StressFigures | None = None

    @abstractmethod
    def workload(self, callers: int) -> Workload[Any]:
        """Its deadlines allow for the wait behind so many other callers."""

    @property
    def has_faults(self) -> bool:
        return any(each.first_error or each.first_wrong for each in self.spells)

    @property
    def is_whole(self) -> bool:
        """Whether the figures are those of all the traffic that was asked for."""
        return bool(self.measured and not (self.has_faults or self.measured.was_cut))

    def measure(self, least: int = 0) -> None:
        """Send the traffic of the settings, and at least so many requests."""
        # Untimed, since it opens the connections and wakes each instance.
        self.send_more(self.callers)
        if self.has_faults:
            return
        settings = self.settings
        callers = settings.callers or MOST_CALLERS if settings.rate else self.callers
        least = max(least, least_requests(settings), 1 if settings.rate else 2 * callers)
        self._measure(Demand(callers, settings.seconds, least, settings.rate))

    def send_more(self, requests: int) -> Spell:
        return self._send(self.workload(self.callers), Demand(self.callers, requests=requests))

    def _measure(self, demand: Demand) -> None:
        workload = self.workload(demand.callers)
        generated = _Generated(workload.send)
        self.measured = spell = self._send(replace(workload, send=generated.send), demand)
        if spell.latencies:
            self.figures = figures_of(spell)
            generated.add_to(self.figures)

    def _send(self, workload: Workload[Any], demand: Demand) -> Spell:
        current_work().expect(requests=demand.requests, seconds=demand.seconds)
        with self.server.unpaced():
            spell = self.memory.drive(workload, demand)
        self.spells.append(spell)
        return spell


class _Generated:
    """The times and the tokens of those answers that are generated text."""

    def __init__(self, send: Callable[[int], object]) -> None:
        self._send = send
        self._first_tokens: list[float] = []
        self._tokens: list[int] = []

    def send(self, number: int) -> object:
        __tracebackhide__ = True
        answer = self._send(number)
        if isinstance(answer, Completion):
            self._first_tokens += filter(None, [answer.first_token_s])
            self._tokens.append(answer.usage.get("completion_tokens", 0))
        return answer

    def add_to(self, figures: StressFigures) -> None:
        if self._first_tokens:
            p50, p95 = map(float, np.percentile(self._first_tokens, (50, 95)))
            figures.first_token_p50, figures.first_token_p95 = p50, p95
        if any(self._tokens):
            figures.token_throughput = sum(self._tokens) / figures.seconds


def _watch_memory(server: Server, settings: StressSettings) -> MemoryWatch:
    launcher = server.launcher
    cap, held = server.target.settings.memory, launcher.memory() or 0
    free = min(Machine().free(), cap - held) if cap else Machine().free()
    enough = _ENOUGH_GROWTH_A_SECOND * max(settings.seconds, 2)
    return MemoryWatch(
        {"host": launcher.memory, "gpu": launcher.gpu_memory}, settings.max_leak, enough, free // 2
    )
