"""A text model under load, and timed in turns against a gate's baseline."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.stress_settings import DEFAULT_CALLERS, StressSettings
from pytest_servecheck.protocols.text.completions import Answer, Completion
from pytest_servecheck.protocols.text.embeddings import Embeddings, cosine
from pytest_servecheck.report.stress_records import SpeedComparison, StressFigures
from pytest_servecheck.report.text_log import Exchange
from pytest_servecheck.stress.driver import Demand, Spell, Workload
from pytest_servecheck.stress.figures import figures_of
from pytest_servecheck.stress.turns import compare_speed
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.stress_run import demand_of, watch_memory
from pytest_servecheck.user_models.text.measures import LEAST_COSINE_IN_A_BATCH
from pytest_servecheck.user_models.text.run import TextRun

# A generator takes seconds over a request, so fewer callers than other models get fill it.
_CALLERS = 4
_REQUESTS = 16
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def callers_for(settings: StressSettings) -> int:
    return settings.callers or (DEFAULT_CALLERS if settings.has_limits else _CALLERS)


def workload_of(run: TextRun, requests: Sequence[Exchange], callers: int) -> Workload[Answer]:
    """It sends them round and round, as streams, and allows for the wait behind the others."""
    served = run.serve()
    bodies = [{**run.body_of(each), "model": served.model} for each in requests]
    client = served.client
    timeout_s = callers * (run.settings.request_timeout or client.timeout_s)

    def send(number: int) -> Answer:
        body = bodies[number % len(bodies)]
        if run.task == "embeddings":
            return client.embed(body, timeout_s).require_ok()
        return client.complete({**body, **_STREAMED}, timeout_s).require_ok()

    return Workload(send, is_shed=lambda error: error.symptom in ("HTTP 429", "HTTP 503"))


def stress_requests(run: TextRun) -> list[Exchange]:
    """Those that it answers. A sample that it refuses is for `model.answers` to report."""
    call = run.embed if run.task == "embeddings" else run.complete
    samples = [each for each in run.few_requests(2 * _REQUESTS) if each.is_sample]
    chosen = [each for each in samples if call(run.body_of(each), "from samples").status.ok]
    return chosen if len(chosen) > 1 else [*chosen, *run.own_requests(_REQUESTS // 2)]


class TextStress:
    """Making one sends the traffic."""

    def __init__(self, run: TextRun) -> None:
        settings, requests = run.settings.stress, stress_requests(run)
        closed = callers_for(settings)
        demand = demand_of(settings, closed)
        workload = workload_of(run, requests, demand.callers)
        self._requests, self._alone = requests, [workload.send(n) for n in range(len(requests))]
        self._first_tokens: list[float] = []
        self._tokens: list[int] = []
        self._other_starts: list[bool] = []
        self._run, self._callers = run, closed
        self._workload = replace(workload, verify=self._verify)
        self.memory = watch_memory(run.serve().server, settings)
        self.spell = self._send(demand)

    def send_more(self, requests: int) -> Spell:
        return self._send(Demand(self._callers, requests=requests))

    @property
    def figures(self) -> StressFigures | None:
        if not self.spell.latencies:
            return None
        figures = figures_of(self.spell)
        if self._first_tokens:
            figures.first_token_p50, figures.first_token_p95 = np.percentile(
                self._first_tokens, (50, 95)
            )
            figures.token_throughput = sum(self._tokens) / self.spell.seconds or None
        return figures

    @property
    def start_otherwise(self) -> float:
        """The share of answers whose first characters are not those that they have alone."""
        return float(np.mean(self._other_starts)) if self._other_starts else 0.0

    def _send(self, demand: Demand) -> Spell:
        with self._run.serve().server.unpaced():
            spell = self.memory.drive(self._workload, demand)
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
            self._first_tokens += filter(None, [answer.first_token_s])
            self._tokens.append(answer.usage.get("completion_tokens", 0))
            self._other_starts.append(answer.text[:2] != alone.text[:2])


class _Side:
    def __init__(self, run: TextRun, requests: Sequence[Exchange], callers: int) -> None:
        self._run, self._requests, self._callers = run, requests, callers
        self._open = ExitStack()

    def workload(self) -> Workload[Answer]:
        self._open.enter_context(self._run.serve().server.unpaced())
        return workload_of(self._run, self._requests, self._callers)

    def stop(self) -> None:
        self.close()
        self._run.stop()

    def close(self) -> None:
        self._open.close()


def time_in_turns(run: TextRun, baseline: LiveBaseline) -> SpeedComparison:
    """A request that fails is for the other checks to report, so here it is NotRun."""
    settings, name = run.settings.stress, run.model.name
    baseline.require(name)
    requests, callers = stress_requests(run), callers_for(settings)
    terms = baseline.terms(settings, run.serve().server, callers)
    with closing(baseline.pool.sibling()) as pool:
        earlier = TextRun(pool, baseline.catalog.target, baseline.catalog.known[name])
        old, new = _Side(earlier, requests, callers), _Side(run, requests, callers)
        try:
            with closing(old), closing(new):
                return compare_speed(old, new, terms)
        except (CheckFailed, ServecheckError) as error:
            said = "" if run.settings.private else str(error).partition("\n")[0]
            raise NotRun(f"One side failed while the two were timed. {said}".strip()) from None
