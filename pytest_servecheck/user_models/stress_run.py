"""One model under load: its figures, its wrong answers, and its server's memory meanwhile."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pytest_servecheck.core.outcome import CheckFailed, NotRun, Skipped, Waived
from pytest_servecheck.core.stress_settings import DEFAULT_CALLERS, MOST_CALLERS, StressSettings
from pytest_servecheck.harness.server import Server
from pytest_servecheck.launchers.memory import Machine
from pytest_servecheck.report.stress_records import StressFigures
from pytest_servecheck.servers.base import Statistics
from pytest_servecheck.stress.driver import Demand, Spell
from pytest_servecheck.stress.figures import figures_of, least_requests
from pytest_servecheck.stress.leaks import Device, MemoryWatch
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.model_run import ModelRun, is_among
from pytest_servecheck.user_models.stress_requests import (
    choose_requests,
    verify_answer,
    workload_of,
)
from pytest_servecheck.user_models.traffic import Traffic

# Eight callers of a model that is slower than this would take more than a few seconds.
_SLOW_S, _FEW_CALLERS = 0.25, 2
# Who asks for longer traffic wants to see whether a larger cache fills up.
_ENOUGH_GROWTH_A_SECOND = 2**27


def require_stress(model: UserModel) -> StressSettings:
    if not model.settings.stress.seconds:
        raise Waived("Traffic under load is turned off, since 'stress' lasts 0 seconds.")
    return model.settings.stress


def callers_for(run: ModelRun) -> int:
    """Those of a closed loop. A limit is held against the same number on every machine."""
    settings = run.settings.stress
    if settings.callers or settings.has_limits:
        return settings.callers or DEFAULT_CALLERS
    is_slow = run.seconds > _SLOW_S and _seconds_again(run) > _SLOW_S
    return _FEW_CALLERS if is_slow else DEFAULT_CALLERS


def _seconds_again(run: ModelRun) -> float:
    """One request may have met a stall."""
    del run.seconds
    return run.seconds


def demand_of(settings: StressSettings, closed_callers: int) -> Demand:
    """The traffic that is timed. Without a rate, it has `closed_callers`."""
    callers = settings.callers or MOST_CALLERS if settings.rate else closed_callers
    least = max(least_requests(settings), 1 if settings.rate else 2 * callers)
    return Demand(callers, settings.seconds, least, settings.rate)


def watch_memory(server: Server, settings: StressSettings) -> MemoryWatch:
    launcher = server.launcher

    def read() -> dict[Device, int]:
        held: dict[Device, int | None] = {"host": launcher.memory(), "gpu": launcher.gpu_memory()}
        return {device: size for device, size in held.items() if size}

    cap, held = server.target.settings.memory, launcher.memory() or 0
    free = min(Machine().free(), cap - held) if cap else Machine().free()
    enough = _ENOUGH_GROWTH_A_SECOND * max(settings.seconds, 2)
    return MemoryWatch(read, settings.max_leak, enough, free // 2)


class StressRun:
    """Making one sends the traffic."""

    def __init__(self, run: ModelRun, traffic: Traffic) -> None:
        self.run, self.settings = run, run.settings.stress
        self.server = run.caller.server
        run.require_no_cache()
        self.notes: list[str] = []
        # Why its answers are not compared, if they are not.
        self.uncompared: Skipped | None = None
        self.names = self._comparable_outputs()
        self.requests = choose_requests(run, traffic, self.names)
        self.callers = callers_for(run)
        self.memory = watch_memory(self.server, self.settings)
        self.spells: list[Spell] = []
        self._before: dict[str, Statistics] = {}
        self._after: dict[str, Statistics] = {}
        self.measured: Spell | None = None
        self._measure()

    @cached_property
    def figures(self) -> StressFigures | None:
        if not (self.measured and self.measured.latencies):
            return None
        pairs = {name: (self._before[name], after) for name, after in self._after.items()}
        old, new = pairs.get(self.run.model.name) or (None, None)
        if not (old and new and (count := new.requests - old.requests) > 0):
            return figures_of(self.measured)
        # A sequence is several of the server's requests, and one of ours.
        count = len(self.measured.latencies) if self.run.host.is_ours else count
        figures = figures_of(self.measured, in_server_s=(new.seconds - old.seconds) / count)
        queued = sum(after.queue_seconds - before.queue_seconds for before, after in pairs.values())
        figures.queue_seconds = max(queued / count, 0)
        for name, (before, after) in pairs.items():
            if sizes := Counter(after.batch_sizes) - Counter(before.batch_sizes):
                figures.batch_sizes[name] = dict(sorted(sizes.items()))
        return figures

    @property
    def has_faults(self) -> bool:
        return any(each.first_error or each.first_wrong for each in self.spells)

    def send_more(self, requests: int) -> Spell:
        return self._send(Demand(self.callers, requests=requests))

    def _measure(self) -> None:
        # Untimed, since it opens the connections and wakes each instance.
        self.send_more(self.callers)
        if self.has_faults:
            return
        self._before = self._statistics()
        self.measured = self._send(demand_of(self.settings, self.callers))
        if not self.has_faults:
            self._after = self._statistics() if self._before else {}

    def _send(self, demand: Demand) -> Spell:
        run, requests, names = self.run, self.requests, self.names

        def verify(number: int, answer: Answer) -> None:
            verify_answer(run, answer, requests[number % len(requests)], names)

        inputs = [each.alone.inputs for each in requests]
        workload = workload_of(run, inputs, demand.callers, is_counted=True)
        workload = replace(workload, verify=verify if names else None)
        with self.server.unpaced():
            spell = self.memory.drive(workload, demand)
        self.spells.append(spell)
        return spell

    def _comparable_outputs(self) -> list[str]:
        run = self.run
        try:
            names = run.steady_outputs(self.notes)
        except Skipped as reason:
            self.uncompared = reason
            return []
        if run.signature.merges and run.signature.max_batch != 1:
            names = [each for each in names if not is_among(each, run.settings.mixes_rows)]
        if not names:
            self.uncompared = NotRun("It mixes rows that the server merges, so no answer is known.")
        return names

    def _statistics(self) -> dict[str, Statistics]:
        """An ensemble's queues and batches are those of its steps."""
        with suppress(Skipped, CheckFailed):
            group = self.run.host.group(self.run.model)
            return {each.name: self.server.statistics(each.name) for each in group}
        return {}
