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
from pytest_servecheck.core.progress import current_work
from pytest_servecheck.core.text import counted
from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.report.stress_records import Ratio, SpeedComparison
from pytest_servecheck.stress.driver import Demand, Spell, Workload, drive
from pytest_servecheck.stress.figures import bottleneck_of
from pytest_servecheck.stress.ratios import AGREEING_STARTS, Round, estimate

_Figure = Literal["alone", "p50", "p95", "throughput"]

# Two starts of one server can differ by much, and no further round of one start would show it.
_LEAST_STARTS = 2
_ROUNDS_OF_A_START, _MOST_ROUNDS_OF_A_START = 2, 6
# Short spells put the two sides close in time, where they meet the same noise.
_SPELL_S, _ALONE_S, _WARM_UP_S = 0.1, 0.03, 0.2
# A spell has this many requests for each caller, unless that takes too long.
_WAVES, _LONG_SPELL_S = 4, 1.0
# The first finds cold caches after the other side's turn, which their median leaves out.
_LONE_REQUESTS = 7
# How long an open question is measured: the second where it may block.
_SHORT_S, _LONG_S = 30.0, 180.0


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
    def has_limit(self) -> bool:
        return bool(self.limits.latency or self.limits.throughput)


def compare_speed(baseline: Contender, candidate: Contender, terms: Terms) -> SpeedComparison:
    """Raises the CheckFailed of a request that fails."""
    began, turns = time.monotonic(), _Turns(baseline, candidate, terms)
    current_work().detail = lambda: f"{counted(turns.rounds, 'round')} timed"
    while True:
        turns.play_start()
        if turns.starts < (AGREEING_STARTS if terms.has_limit else _LEAST_STARTS):
            continue
        ratios = turns.ratios()
        is_slower = turns.starts >= AGREEING_STARTS and any(each.is_past for each in ratios)
        if is_slower or all(each.is_within for each in ratios):
            break
        looks_slower = any(each.ratio > each.limit for each in ratios)
        patience_s = terms.patience_s or (_LONG_S if terms.has_limit or looks_slower else _SHORT_S)
        if turns.starts > AGREEING_STARTS and time.monotonic() - began > patience_s:
            break
        if turns.starts == AGREEING_STARTS + 1:
            terms.progress(
                f"the noise is great, so both sides are timed for up to {patience_s:g} s"
            )
    return SpeedComparison(
        callers=terms.callers,
        rounds=turns.rounds,
        starts=turns.starts,
        side_by_side=terms.side_by_side,
        ratios=ratios,
        bottleneck=turns.bottleneck(),
    )


class _Turns:
    def __init__(self, baseline: Contender, candidate: Contender, terms: Terms) -> None:
        self._sides, self._terms = (baseline, candidate), terms
        self._up: dict[int, Workload[Any]] = {}
        self._rounds: defaultdict[_Figure, list[list[Round]]] = defaultdict(list)
        self._loaded: list[Spell] = []
        self._sent = 0
        # By side, from its warm-up: the seconds for each request among the others.
        self._cost_s: dict[int, float] = {}
        self.starts = self.rounds = 0
        if not terms.side_by_side:
            candidate.stop()
        self._bring_up()
        # Both get the very same requests, as many as the slower answers in a short spell.
        cost_s, callers = max(self._cost_s.values()), terms.callers
        waves = _WAVES if _WAVES * callers * cost_s < _LONG_SPELL_S else 2
        self._requests = max(round(_SPELL_S / cost_s), waves * callers)
        self._alone = max(round(_ALONE_S / cost_s), _LONE_REQUESTS if waves == _WAVES else 1)

    def play_start(self) -> None:
        """Side by side, several rounds on new servers. Otherwise one, which restarts them."""
        began = time.monotonic()
        if self._terms.side_by_side and self.starts:
            self._at_once(lambda side: self._sides[side].stop())
            self._up.clear()
            self._bring_up()
        restarted = time.monotonic()
        played = [self._play_round()]
        # Where the first starts have not decided it, as much time goes into rounds as into starts.
        most = _MOST_ROUNDS_OF_A_START if self.starts >= _LEAST_STARTS else _ROUNDS_OF_A_START
        while self._terms.side_by_side and len(played) < most:
            if played[1:] and time.monotonic() - restarted > restarted - began:
                break
            played.append(self._play_round())
        for name in played[0]:
            self._rounds[name].append([each[name] for each in played])
        self.starts += 1

    def _play_round(self) -> dict[_Figure, Round]:
        """In the order ABBA or BAAB, so that a machine that grows slower harms both alike."""
        outer = self.rounds % 2 if self._terms.side_by_side else next(iter(self._up))
        seen: tuple[list[dict[_Figure, float]], ...] = ([], [])
        for side in (outer, 1 - outer, 1 - outer, outer):
            seen[side].append(self._turn(side))
        self._sent, self.rounds = self._sent + self._requests, self.rounds + 1
        (old, old_again), (new, new_again) = seen
        return {n: Round((old[n], old_again[n]), (new[n], new_again[n])) for n in old}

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
                starts=seen.starts,
                limit=own or DEFAULT_RATIO,
                is_users_limit=bool(own),
            )
            found.append(ratio)
        return found

    def bottleneck(self) -> str:
        return bottleneck_of(self._loaded)

    def _bring_up(self) -> None:
        if self._terms.side_by_side:
            self._at_once(lambda side: self._sides[side].workload())
        for side in (0, 1):
            self._workload(side)

    def _at_once(self, deed: Callable[[int], object]) -> None:
        """A start and a stop are mostly waiting. The candidate stays in this thread."""
        other = in_background(lambda: deed(0))
        try:
            deed(1)
        except Exception:
            other.exception()
            raise
        other.result()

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
