"""A model of tensors under load, and timed in turns against a gate's baseline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from pytest_servecheck.core.outcome import CheckFailed, NotRun, Skipped
from pytest_servecheck.core.stress_settings import DEFAULT_CALLERS
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.harness.stress_run import StressRun
from pytest_servecheck.servers.base import Statistics
from pytest_servecheck.stress.driver import Demand, Workload
from pytest_servecheck.stress.figures import bottleneck_of
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.catalog import Catalog, UserModel
from pytest_servecheck.user_models.model_host import ModelHost
from pytest_servecheck.user_models.model_run import ModelRun, is_among
from pytest_servecheck.user_models.stress_requests import (
    choose_requests,
    verify_answer,
    workload_of,
)
from pytest_servecheck.user_models.traffic import Traffic

# Eight callers of a model that is slower than this would take more than a few seconds.
_SLOW_S, _FEW_CALLERS = 0.25, 2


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


class TensorStress(StressRun):
    """Making one sends the traffic."""

    def __init__(self, run: ModelRun, traffic: Traffic) -> None:
        self.run = run
        run.require_no_cache()
        self.notes: list[str] = []
        # Why its answers are not compared, if they are not.
        self.uncompared: Skipped | None = None
        self.names = self._comparable_outputs()
        self.requests = choose_requests(run, traffic, self.names)
        super().__init__(run.caller.server, run.settings.stress, callers_for(run))
        self.measure()

    def workload(self, callers: int) -> Workload[Answer]:
        run, requests, names = self.run, self.requests, self.names

        def verify(number: int, answer: Answer) -> None:
            verify_answer(run, answer, requests[number % len(requests)], names)

        inputs = [each.alone.inputs for each in requests]
        workload = workload_of(run, inputs, callers, is_counted=True)
        return replace(workload, verify=verify if names else None)

    def _measure(self, demand: Demand) -> None:
        before = self._statistics()
        super()._measure(demand)
        if before and not self.has_faults:
            self._add_account(
                {name: (before[name], new) for name, new in self._statistics().items()}
            )

    def _add_account(self, pairs: dict[str, tuple[Statistics, Statistics]]) -> None:
        """The server's own, of its queues and batches. Each pair is from before and after."""
        figures, spell = self.figures, self.measured
        old, new = pairs.get(self.run.model.name) or (None, None)
        if not (figures and spell and old and new and (count := new.requests - old.requests) > 0):
            return
        # A sequence is several of the server's requests, and one of ours.
        count = len(spell.latencies) if self.run.host.is_ours else count
        figures.bottleneck = bottleneck_of([spell], (new.seconds - old.seconds) / count)
        queued = sum(after.queue_seconds - before.queue_seconds for before, after in pairs.values())
        figures.queue_seconds = max(queued / count, 0)
        for name, (before, after) in pairs.items():
            if sizes := Counter(after.batch_sizes) - Counter(before.batch_sizes):
                figures.batch_sizes[name] = dict(sorted(sizes.items()))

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


@dataclass(frozen=True)
class TimedTensors:
    model: UserModel
    version: str
    callers: int
    inputs: Sequence[Tensors]
    host: ModelHost
    # The baseline's is made on first use, since that starts its server.
    run: Callable[[], ModelRun]

    @classmethod
    def of(cls, run: ModelRun, inputs: Sequence[Tensors]) -> TimedTensors:
        return cls(run.model, run.version, callers_for(run), inputs, run.host, lambda: run)

    def on(self, catalog: Catalog, pool: Pool) -> TimedTensors:
        model, host = catalog.known[self.model.name], ModelHost(catalog, pool)
        version = self.version if self.version in model.versions else ""
        run = cache(lambda: ModelRun(host, model, version))
        return replace(self, model=model, version=version, host=host, run=run)

    def server(self) -> Server:
        return self.run().caller.server

    def workload(self) -> Workload[Answer]:
        return workload_of(self.run(), self.inputs, self.callers)

    def stop(self) -> None:
        if self.host.is_ours:
            self.host.clear()

    def restart(self) -> None:
        self.host.restart()
