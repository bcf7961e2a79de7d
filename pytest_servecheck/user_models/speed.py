"""Bring a gate's baseline back beside the candidate, so that the two can be timed in turns."""

from __future__ import annotations

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.gate_settings import MaxRatio
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.launchers.memory import Machine
from pytest_servecheck.report.stress_records import SpeedComparison
from pytest_servecheck.stress.driver import Workload
from pytest_servecheck.stress.turns import Terms, compare_speed
from pytest_servecheck.user_models.catalog import Catalog, UserModel

# A load takes more than the model holds afterwards.
_ROOM_TO_LOAD = 2


class Timed(Protocol):
    """A model on one side, with the requests by which it is timed."""

    @property
    def model(self) -> UserModel: ...

    @property
    def callers(self) -> int: ...

    def on(self, catalog: Catalog, pool: Pool) -> Timed:
        """The model of the same name there, with the same requests. It starts nothing."""

    def server(self) -> Server:
        """Starts it and loads the model, unless they are up."""

    def workload(self) -> Workload[Any]: ...

    def stop(self) -> None: ...

    def restart(self) -> None:
        """After a failure. The next use gets a new server."""


class _Side:
    def __init__(self, timed: Timed) -> None:
        self._timed, self._open = timed, ExitStack()

    def workload(self) -> Workload[Any]:
        self.close()
        self._open.enter_context(self._timed.server().unpaced())
        return self._timed.workload()

    def stop(self) -> None:
        self.close()
        self._timed.stop()

    def close(self) -> None:
        self._open.close()


@dataclass(frozen=True)
class LiveBaseline:
    catalog: Catalog
    # The candidate's.
    pool: Pool
    limits: MaxRatio

    def compare(self, candidate: Timed) -> SpeedComparison:
        """A request that fails is for the other checks to report, so here it is NotRun."""
        settings, server = candidate.model.settings, candidate.server()
        self._require(candidate.model.name)
        wish, patience_s = settings.stress.side_by_side, settings.stress.decide_within
        are_ours = "url" not in (server.target.how, self.catalog.target.how)
        fits = (not are_ours or self._fits_beside(server)) if wish is None else wish
        terms = Terms(candidate.callers, self.limits, fits, patience_s, self.pool.progress)
        try:
            try:
                return self._time(candidate, terms)
            except (CheckFailed, ServecheckError):
                # The two may want the same port, lock or memory.
                if not (fits and wish is None and are_ours):
                    raise
            candidate.restart()
            return self._time(candidate, replace(terms, side_by_side=False))
        except (CheckFailed, ServecheckError) as error:
            candidate.restart()
            said = error.observed if isinstance(error, CheckFailed) else error.cause
            said = "" if settings.private else said.partition("\n")[0]
            raise NotRun(f"One side failed while the two were timed. {said}".strip()) from None

    def _require(self, name: str) -> None:
        """End the check unless the baseline's model of that name can be timed."""
        target = self.catalog.target
        if name not in self.catalog.known:
            raise Unsupported(f"The baseline has no model called {name}.")
        if target.how == "url" and "stress" not in target.settings.allow:
            raise NotRun('The baseline is a running server, and lacks allow = ["stress"].')
        if target not in self.pool.records:
            raise NotRun("The baseline did not start.")

    def _fits_beside(self, server: Server) -> bool:
        """A framework may take all of a GPU, so two servers share one only if the user says."""
        held = server.launcher.memory() or 0
        devices = {server.device, self.pool.records[self.catalog.target].device}
        return devices != {"gpu"} and _ROOM_TO_LOAD * held < Machine().free()

    def _time(self, candidate: Timed, terms: Terms) -> SpeedComparison:
        with (
            closing(self.pool.sibling()) as pool,
            closing(_Side(candidate.on(self.catalog, pool))) as old,
            closing(_Side(candidate)) as new,
        ):
            return compare_speed(old, new, terms)
