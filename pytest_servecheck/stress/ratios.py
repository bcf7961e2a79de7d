"""The ratio of two sides' figures, with an interval that noise cannot easily cross."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance

# Student's t for a two-sided 99% interval, by degrees of freedom from 1 on.
_T = (63.66, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169)
_WIDEST = math.log(1e6)
# Two or three starts alone would never decide anything, and the rounds speak to their spread too.
_LEAST_FREEDOM = 4
# A start is odd at this many times the usual distance from the others, and at 20% or more.
_ODD_BY, _LEAST_ODD = 5, math.log(1.2)
AGREEING_STARTS = 3


@dataclass(frozen=True)
class Round:
    """One figure in four spells, of which each side had two. More is worse."""

    baseline: tuple[float, float]
    candidate: tuple[float, float]

    @property
    def difference(self) -> float:
        return math.log(math.prod(self.candidate) / math.prod(self.baseline)) / 2

    @property
    def against_itself(self) -> float:
        return math.log(self.baseline[0] / self.baseline[1]) ** 2


@dataclass(frozen=True)
class Estimate:
    baseline: float
    candidate: float
    low: float
    high: float
    noise: float
    # Those that it rests on.
    starts: int

    @property
    def ratio(self) -> float:
        return self.candidate / self.baseline


def estimate(starts: Sequence[Sequence[Round]]) -> Estimate:
    """From the rounds after each start of the sides. Noise multiplies, hence the logarithms."""
    kept = _without_odd_ones(starts)
    rounds = [each for start in kept for each in start]
    old = fmean(math.log(value) for each in rounds for value in each.baseline)
    differences = [each.difference for each in rounds]
    against_itself = fmean(each.against_itself for each in rounds)
    # A few rounds may agree by luck. Two single spells differ by twice the variance of two pairs.
    by_round = max(variance(differences), against_itself / 2) / len(rounds)
    by_start = variance(map(_difference, kept)) / len(kept)
    reach = max(
        _t(len(rounds) - 1) * math.sqrt(by_round),
        _t(max(len(kept) - 1, _LEAST_FREEDOM)) * math.sqrt(by_start),
    )
    middle, reach = fmean(differences), min(reach, _WIDEST)
    logs = (old, old + middle, middle - reach, middle + reach, math.sqrt(against_itself))
    baseline, candidate, low, high, noise = map(math.exp, logs)
    return Estimate(baseline, candidate, low, high, noise, len(kept))


def _without_odd_ones(starts: Sequence[Sequence[Round]]) -> Sequence[Sequence[Round]]:
    """Now and then a process is far slower than its twins for all of its life."""
    middle = median(map(_difference, starts))
    distances = [abs(_difference(each) - middle) for each in starts]
    farthest = max(_ODD_BY * median(distances), _LEAST_ODD)
    kept = [each for each, far in zip(starts, distances, strict=True) if far <= farthest]
    return kept if len(kept) >= max(AGREEING_STARTS, 2 * len(starts) / 3) else starts


def _difference(start: Sequence[Round]) -> float:
    return fmean(each.difference for each in start)


def _t(freedom: int) -> float:
    return _T[freedom - 1] if freedom <= len(_T) else 2.576 + 5.93 / freedom
