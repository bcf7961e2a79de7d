"""The load that a user's own test sends, and the figures that the test gets of it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.stress_settings import DEFAULT_CALLERS, StressSettings
from pytest_servecheck.core.text import counted
from pytest_servecheck.harness.stress_run import StressRun
from pytest_servecheck.protocols.messages import Reply, is_shed
from pytest_servecheck.protocols.text.completions import Answer
from pytest_servecheck.stress.driver import Spell, Workload
from pytest_servecheck.stress.leaks import Device, LeakFinding, find_leaks
from pytest_servecheck.stress.verdicts import leak_failure

if TYPE_CHECKING:
    from pytest_servecheck.harness.server import Server

# So many show a leak of under 1 kB a request. A slow model gets those that fit into this time.
_TELLING_REQUESTS, _TELLING_S = 1000, 10


@dataclass(frozen=True, repr=False)
class StressResult:
    """A load that ran to its end. Times are in seconds, as a caller saw them."""

    requests: int
    # The requests that a full queue turned away. Any other error has failed the test.
    errors: int
    seconds: float
    # Answers a second.
    throughput: float
    p50: float
    p95: float
    p99: float
    # None unless the answers are generated text.
    first_token_p50: float | None
    first_token_p95: float | None
    token_throughput: float | None
    # Why these figures may be those of the client. Empty if nothing points to that.
    bottleneck: str
    _stress: _OwnStress = field(compare=False)

    def percentile(self, percent: float) -> float:
        """Of the latencies, from 0 to 100."""
        assert self._stress.measured
        return float(np.percentile(self._stress.measured.latencies, percent))

    def memory_growth(self, device: Device = "host") -> float:
        """The bytes that each request keeps, or the most that it could keep unseen.

        It sends further requests, to tell a leak from a warm-up.
        """
        __tracebackhide__ = True
        if device not in ("host", "gpu"):
            raise ValueError(f"{device!r} is no device. Choose 'host' or 'gpu'.")
        if device not in self._stress.memory.points:
            whose = "a GPU" if device == "gpu" else "this server"
            raise NotRun(f"The memory of {whose} cannot be read here.")
        lacking = _TELLING_REQUESTS - self._stress.memory.requests
        if (more := min(lacking, int(self.throughput * _TELLING_S))) > 0:
            _require_answers(self._stress.send_more(more))
        found = self._stress.follow_memory()[device]
        growth = found.growth
        if found.state == "leaks":
            return growth.rate
        # Growth in steps has a median rate of 0, and must not pass for none.
        return max(growth.size / max(growth.requests, 1), growth.least_seen(0))

    def __repr__(self) -> str:
        assert self._stress.figures
        return self._stress.figures.sentence()


class _TestsOwnError(CheckFailed):
    """It carries a failed assertion, or any other error, out of a caller's thread."""


class _OwnStress(StressRun):
    def __init__(
        self, server: Server, settings: StressSettings, workload: Callable[[int], Workload[Any]]
    ) -> None:
        super().__init__(server, settings, settings.callers or DEFAULT_CALLERS)
        self._workload = workload

    def workload(self, callers: int) -> Workload[Any]:
        return self._workload(callers)

    def follow_memory(self) -> dict[Device, LeakFinding]:
        __tracebackhide__ = True
        return find_leaks(self.memory, lambda count: _require_answers(self.send_more(count)))


def stress_for_a_test(
    server: Server, workload: Callable[[int], Workload[Any]], requests: int, **asked: float | None
) -> StressResult:
    """`workload` gets the number of callers, and `asked` has keys of the table `stress`."""
    __tracebackhide__ = True
    # The test has its own limit on growth, which may be under the suite's.
    settings = StressSettings.model_validate({**asked, "max_leak": 0})
    if server.target.how == "url" and "stress" not in server.target.settings.allow:
        raise NotRun('A running server gets no sustained load without allow = ["stress"].')
    stress = _OwnStress(server, settings, workload)
    with server.measuring():
        stress.measure(requests)
    for spell in stress.spells:
        _require_answers(spell)
    if not stress.is_whole:
        raise _cut_short(stress)
    measured, figures = stress.spells[-1], stress.figures
    if figures is None or measured.shed > (settings.max_errors or 0) * measured.requests:
        count = f"{measured.shed:,} of {counted(measured.requests, 'request')}"
        raise CheckFailed(
            "turned away",
            f"The server turned away {count}, which its figures would leave out.",
            cause="Its queue is full.",
            fix="Add capacity, send less, or allow a share of them with max_errors.",
        )
    shared = {
        name: getattr(figures, name) for name in StressResult.__annotations__ if name[0] != "_"
    }
    return StressResult(**shared, _stress=stress)


def workload_calling(send: Callable[[int], object]) -> Workload[object]:
    def call(number: int) -> object:
        __tracebackhide__ = True
        try:
            return _answered(send(number))
        except CheckFailed:
            raise
        except Exception as error:
            raise _TestsOwnError("error", type(error).__name__) from error

    if not callable(send):
        raise TypeError("stress() takes a function, such as lambda n: server.infer(model, inputs).")
    return Workload(call, is_shed=is_shed)


def _answered(answer: object) -> object:
    __tracebackhide__ = True
    if inspect.isawaitable(answer) or inspect.isgenerator(answer) or isinstance(answer, Future):
        # Else the time would be that of sending nothing.
        kind = type(answer).__name__
        raise TypeError(f"The function returned a {kind}. It has to wait for its answer.")
    return answer.require_ok() if isinstance(answer, Reply | Answer) else answer


def _require_answers(spell: Spell) -> None:
    __tracebackhide__ = True
    if isinstance(spell.first_error, _TestsOwnError) and spell.first_error.__cause__:
        raise spell.first_error.__cause__
    if failure := spell.first_error or spell.first_wrong:
        count = f"{spell.errors.total() + spell.wrong:,} of {counted(spell.requests, 'request')}"
        failure.observed = f"Under load, {count} failed. The first: {failure.observed}"
        raise failure


def _cut_short(stress: _OwnStress) -> CheckFailed:
    found = stress.follow_memory()
    leaks = {device: each.growth for device, each in found.items() if each.state == "leaks"}
    failure = (
        leak_failure(leaks, stress.memory.requests, 0)
        if leaks
        else CheckFailed("not measured", "It had taken half of the memory that was free.")
    )
    failure.observed = f"The load ended early, for the server's memory. {failure.observed}"
    failure.fix = "Free it, or bound it. If it has a bound that was not reached, raise 'seconds'."
    return failure
