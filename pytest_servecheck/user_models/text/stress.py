"""A text model under load, and timed in turns against a gate's baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.stress_settings import DEFAULT_CALLERS, StressSettings
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.harness.stress_run import StressRun
from pytest_servecheck.protocols.text.completions import Answer, Completion
from pytest_servecheck.protocols.text.embeddings import Embeddings, cosine
from pytest_servecheck.report.text_log import Exchange
from pytest_servecheck.stress.driver import Demand, Spell, Workload
from pytest_servecheck.user_models.catalog import Catalog, UserModel
from pytest_servecheck.user_models.text.measures import LEAST_COSINE_IN_A_BATCH
from pytest_servecheck.user_models.text.run import TextRun

# A generator takes seconds over a request, so fewer callers than other models get fill it.
_CALLERS = 4
_REQUESTS = 16
# Rounding changes the first token only at a near tie, which few prompts have.
_MOST_OTHER_STARTS = 0.5


def stress_of(run: TextRun, *, is_final: bool = False) -> StressRun:
    """The model under load. With `is_final`, on a server that has gone will do."""
    __tracebackhide__ = True
    server = run.serve().server
    if run.stress is None or not (is_final or run.stress.server is server):
        run.stress = _TextStress(run)
    return run.stress


def _callers_for(settings: StressSettings) -> int:
    return settings.callers or (DEFAULT_CALLERS if settings.has_limits else _CALLERS)


def _workload_of(run: TextRun, requests: Sequence[Exchange], callers: int) -> Workload[Answer]:
    served = run.serve()
    timeout_s = callers * (run.settings.request_timeout or served.client.timeout_s)
    return served.workload([run.body_of(each) for each in requests], timeout_s)


def _choose_requests(run: TextRun) -> list[Exchange]:
    """Those that it answers. A sample that it refuses is for `model.answers` to report."""
    call = run.embed if run.task == "embeddings" else run.complete
    samples = [each for each in run.few_requests(2 * _REQUESTS) if each.is_sample]
    chosen = [each for each in samples if call(run.body_of(each), "from samples").status.ok]
    return chosen if len(chosen) > 1 else [*chosen, *run.own_requests(_REQUESTS // 2)]


class _TextStress(StressRun):
    """Making one sends the traffic."""

    def __init__(self, run: TextRun) -> None:
        self._run, self._requests = run, _choose_requests(run)
        alone = _workload_of(run, self._requests, 1)
        self._alone = [alone.send(number) for number in range(len(self._requests))]
        # For each generated answer, whether its first characters are not those that it has alone.
        self._other_starts: list[bool] = []
        settings = run.settings.stress
        super().__init__(run.serve().server, settings, _callers_for(settings))
        self.measure()

    def workload(self, callers: int) -> Workload[Answer]:
        return replace(_workload_of(self._run, self._requests, callers), verify=self._verify)

    def _measure(self, demand: Demand) -> None:
        self._other_starts.clear()
        super()._measure(demand)
        spell, others = self.spells[-1], sum(self._other_starts)
        if not self.has_faults and others > _MOST_OTHER_STARTS * len(self._other_starts):
            observed = "They start otherwise, which is too many for rounding."
            spell.wrong, spell.first_wrong = others, CheckFailed("wrong answer", observed)

    def _send(self, workload: Workload[Answer], demand: Demand) -> Spell:
        spell = super()._send(workload, demand)
        self._run.requests["under load"] += spell.requests
        return spell

    def _verify(self, number: int, answer: Answer) -> None:
        place = number % len(self._alone)
        alone, origin = self._alone[place], self._requests[place].origin
        was, now = (each.usage.get("prompt_tokens") for each in (alone, answer))
        if was != now:
            raise CheckFailed("wrong count", f"{origin} has {now} prompt tokens, and {was} alone.")
        if isinstance(answer, Embeddings) and isinstance(alone, Embeddings):
            pairs = zip(answer.vectors, alone.vectors, strict=False)
            is_whole = len(answer.vectors) == len(alone.vectors)
            if not is_whole or any(cosine(*pair) < LEAST_COSINE_IN_A_BATCH for pair in pairs):
                raise CheckFailed("wrong vector", f"{origin} has another embedding than alone.")
        elif isinstance(answer, Completion) and isinstance(alone, Completion):
            if alone.choice.finish_reason and not answer.choice.finish_reason:
                raise CheckFailed("stream cut", f"The stream of {origin} ends with no reason.")
            self._other_starts.append(answer.text[:2] != alone.text[:2])


@dataclass(frozen=True)
class TimedText:
    run: TextRun
    requests: Sequence[Exchange]
    callers: int

    @classmethod
    def of(cls, run: TextRun) -> TimedText:
        return cls(run, _choose_requests(run), _callers_for(run.settings.stress))

    @property
    def model(self) -> UserModel:
        return self.run.model

    def on(self, catalog: Catalog, pool: Pool) -> TimedText:
        return replace(self, run=TextRun(pool, catalog.target, catalog.known[self.model.name]))

    def server(self) -> Server:
        return self.run.serve().server

    def workload(self) -> Workload[Answer]:
        return _workload_of(self.run, self.requests, self.callers)

    def stop(self) -> None:
        self.run.stop()

    def restart(self) -> None:
        # It loaded by itself, so a load that failed beside the baseline is no obstacle.
        self.run.obstacle = ""
        self.run.restart()
