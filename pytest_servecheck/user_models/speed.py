"""Bring a gate's baseline back beside the candidate, so that the two can be timed in turns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.gate_settings import MaxRatio
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.stress_settings import StressSettings
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.launchers.memory import Machine
from pytest_servecheck.report.stress_records import SpeedComparison
from pytest_servecheck.stress.driver import Workload
from pytest_servecheck.stress.turns import Terms, compare_speed
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.catalog import Catalog
from pytest_servecheck.user_models.model_host import ModelHost
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.stress_requests import workload_of
from pytest_servecheck.user_models.stress_run import callers_for

# A load takes more than the model holds afterwards.
_ROOM_TO_LOAD = 2


class _Side:
    def __init__(
        self,
        begin: Callable[[], ModelRun],
        host: ModelHost,
        inputs: Sequence[Tensors],
        callers: int,
    ) -> None:
        self._begin, self._host, self._inputs = begin, host, inputs
        self._run: ModelRun | None = None
        self._open = ExitStack()
        self._callers = callers

    def workload(self) -> Workload[Answer]:
        self._run = self._run or self._begin()
        self.close()
        self._open.enter_context(self._run.caller.server.unpaced())
        return workload_of(self._run, self._inputs, self._callers)

    def stop(self) -> None:
        self.close()
        if self._host.is_ours:
            self._host.clear()

    def close(self) -> None:
        self._open.close()


@dataclass(frozen=True)
class LiveBaseline:
    catalog: Catalog
    # The candidate's.
    pool: Pool
    limits: MaxRatio

    def compare(self, run: ModelRun, inputs: Sequence[Tensors]) -> SpeedComparison:
        """A request that fails is for the other checks to report, so here it is NotRun."""
        settings = run.settings.stress
        self.require(run.model.name)
        terms = self.terms(settings, run.caller.server, callers_for(run))
        try:
            try:
                return self._time(run, inputs, terms)
            except (CheckFailed, ServecheckError):
                # The two may want the same port, lock or memory.
                if not (
                    terms.side_by_side and settings.side_by_side is None and self._are_ours(run)
                ):
                    raise
            return self._time(run, inputs, replace(terms, side_by_side=False))
        except (CheckFailed, ServecheckError) as error:
            run.host.restart()
            said = error.observed if isinstance(error, CheckFailed) else error.cause
            said = "" if run.settings.private else said.partition("\n")[0]
            raise NotRun(f"One side failed while the two were timed. {said}".strip()) from None

    def _are_ours(self, run: ModelRun) -> bool:
        return run.host.is_ours and self.catalog.target.how != "url"

    def require(self, name: str) -> None:
        """End the check unless the baseline's model of that name can be timed."""
        target = self.catalog.target
        if name not in self.catalog.known:
            raise Unsupported(f"The baseline has no model called {name}.")
        if target.how == "url" and "stress" not in target.settings.allow:
            raise NotRun('The baseline is a running server, and lacks allow = ["stress"].')
        if target not in self.pool.records:
            raise NotRun("The baseline did not start.")

    def terms(self, settings: StressSettings, candidate: Server, callers: int) -> Terms:
        fits = settings.side_by_side
        fits = self._fits_beside(candidate) if fits is None else fits
        return Terms(callers, self.limits, fits, settings.decide_within, self.pool.progress)

    def _fits_beside(self, server: Server) -> bool:
        """A framework may take all of a GPU, so two servers share one only if the user says."""
        if "url" in (server.target.how, self.catalog.target.how):
            return True
        held = server.launcher.memory() or 0
        devices = {server.device, self.pool.records[self.catalog.target].device}
        return devices != {"gpu"} and _ROOM_TO_LOAD * held < Machine().free()

    def _time(self, run: ModelRun, inputs: Sequence[Tensors], terms: Terms) -> SpeedComparison:
        model = self.catalog.known[run.model.name]
        version = run.version if run.version in model.versions else ""
        with closing(self.pool.sibling()) as pool:
            host = ModelHost(self.catalog, pool)
            old = _Side(lambda: ModelRun(host, model, version), host, inputs, terms.callers)
            new = _Side(lambda: run, run.host, inputs, terms.callers)
            with closing(old), closing(new):
                return compare_speed(old, new, terms)
