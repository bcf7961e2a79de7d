"""Time the two sides of a gate in turns, until the noise can no longer change the answer."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from pytest_servecheck.core.gate_settings import DEFAULT_RATIO, MaxRatio
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.report.stress_records import Ratio, SpeedComparison
from pytest_servecheck.stress.driver import Demand, Spell, Workload, drive
from pytest_servecheck.stress.figures import bottleneck_of
from pytest_servecheck.stress.ratios import Round, estimate

_Figure = Literal["alone", "p50", "p95", "throughput"]

_LEAST_ROUNDS = 3
# Two starts of one server differ by a little that no further round averages out. So both are
# started anew after this many rounds, after twice as many, and before they are called slower.
_ROUNDS_OF_A_START = 10
# Short spells put the two sides close in time, where they meet the same noise.
_SPELL_S, _ALONE_S, _WARM_UP_S = 0.1, 0.03, 0.2
# A spell has this many requests for each caller, unless that takes too long.
_WAVES, _LONG_SPELL_S = 4, 1.0
_DEFAULT_PATIENCE_S, _PATIENCE_WITH_A_LIMIT_S = 20.0, 180.0


class Contender(Protocol):
    def workload(self) -> Workload[Any]:
        """Starts the server and loads the model, unless they are up."""

    def stop(self) -> None: ...


@dataclass(frozen=True)
class Terms:
    callers: int
    limits: MaxRatio
    side_by_side: bool
    patience_s: float | None = None
    progress: Callable[[str], None] = lambda _: None

    @property
    def longest_s(self) -> float:
        has_limit = self.limits.latency or self.limits.throughput
        return self.patience_s or (_PATIENCE_WITH_A_LIMIT_S if has_limit else _DEFAULT_PATIENCE_S)


def compare_speed(baseline: Contender, candidate: Contender, terms: Terms) -> SpeedComparison:
    """Raises the CheckFailed of a request that fails."""
    turns, began = _Turns(baseline, candidate, terms), time.monotonic()
    restart_at, least, has_restarted = _ROUNDS_OF_A_START, _LEAST_ROUNDS, not terms.side_by_side
    while True:
        turns.play_round()
        if turns.rounds < least:
            continue
        ratios = turns.ratios()
        is_slower = any(each.is_past for each in ratios)
        is_late = time.monotonic() - began > terms.longest_s
        if all(each.is_within for each in ratios) or (has_restarted and is_slower):
            break
        if is_late and not is_slower:
            break
        if is_slower or turns.rounds >= restart_at:
            if least == _LEAST_ROUNDS:
                terms.progress(f"timing both sides for longer, at most {terms.longest_s:g} s")
            turns.restart()
            restart_at, least = 2 * turns.rounds, turns.rounds + _LEAST_ROUNDS
            has_restarted = True
    return SpeedComparison(
        callers=terms.callers,
        rounds=turns.rounds,
        side_by_side=terms.side_by_side,
        ratios=ratios,
        bottleneck=turns.bottleneck(),
    )


class _Turns:
    def __init__(self, baseline: Contender, candidate: Contender, terms: Terms) -> None:
        self._sides, self._terms = (baseline, candidate), terms
        self._up: dict[int, Workload[Any]] = {}
        self._rounds: defaultdict[_Figure, list[Round]] = defaultdict(list)
        self._loaded: list[Spell] = []
        self._sent = 0
        # By side, from its warm-up: the seconds for each request among the others.
        self._cost_s: dict[int, float] = {}
        if not terms.side_by_side:
            candidate.stop()
        for side in (1, 0) if terms.side_by_side else (0, 1):
            self._workload(side)
        # Both get the very same requests, as many as the slower answers in a short spell.
        cost_s, callers = max(self._cost_s.values()), terms.callers
        waves = _WAVES if _WAVES * callers * cost_s < _LONG_SPELL_S else 2
        self._requests = max(round(_SPELL_S / cost_s), waves * callers)
        self._alone = max(round(_ALONE_S / cost_s), 1)

    @property
    def rounds(self) -> int:
        return len(self._rounds["alone"])

    def play_round(self) -> None:
        """In the order ABBA or BAAB, so that a machine that grows slower harms both alike."""
        outer = self.rounds % 2 if self._terms.side_by_side else next(iter(self._up), 0)
        seen: tuple[list[dict[_Figure, float]], ...] = ([], [])
        for side in (outer, 1 - outer, 1 - outer, outer):
            seen[side].append(self._turn(side))
        self._sent += self._requests
        (old, old_again), (new, new_again) = seen
        for name in old:
            figures = Round((old[name], old_again[name]), (new[name], new_again[name]))
            self._rounds[name].append(figures)

    def ratios(self) -> list[Ratio]:
        limits, found = self._terms.limits, []
        for name, rounds in self._rounds.items():
            own = (limits.throughput if name == "throughput" else None) or limits.latency
            seen, power = estimate(rounds), -1 if name == "throughput" else 1
            ratio = Ratio(
                figure=name,
                baseline=seen.baseline**power,
                candidate=seen.candidate**power,
                ratio=seen.ratio,
                low=seen.low,
                high=seen.high,
                noise=seen.noise,
                limit=own or DEFAULT_RATIO,
                is_users_limit=bool(own),
            )
            found.append(ratio)
        return found

    def bottleneck(self) -> str:
        return bottleneck_of(self._loaded)

    def restart(self) -> None:
        for side in self._sides:
            side.stop()
        self._up.clear()

    def _turn(self, side: int) -> dict[_Figure, float]:
        workload = self._workload(side)
        alone = _spell(workload, Demand(1, requests=self._alone, first=self._sent))
        demand = Demand(self._terms.callers, requests=self._requests, first=self._sent)
        loaded = _spell(workload, demand)
        self._loaded += [loaded] * side
        p50, p95 = np.percentile(loaded.latencies, (50, 95))
        lone = float(np.median(alone.latencies))
        return {"alone": lone, "p50": p50, "p95": p95, "throughput": 1 / loaded.throughput}

    def _workload(self, side: int) -> Workload[Any]:
        if side not in self._up:
            if self._up and not self._terms.side_by_side:
                self._up.clear()
                self._sides[1 - side].stop()
            self._up[side] = workload = self._sides[side].workload()
            callers = self._terms.callers
            # The first requests open connections and fill caches, so only later ones are timed.
            _spell(workload, Demand(callers, requests=callers))
            warm = _spell(workload, Demand(callers, _WARM_UP_S, requests=callers))
            self._cost_s[side] = 1 / warm.throughput
        return self._up[side]


def _spell(workload: Workload[Any], demand: Demand) -> Spell:
    spell = drive(workload, demand)
    if spell.first_error:
        raise spell.first_error
    if not spell.latencies:
        raise NotRun("The model's queue turned every request away.")
    return spell
