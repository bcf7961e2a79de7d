"""The ratio of two sides' figures, with an interval that noise cannot easily cross."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

# Student's t for a two-sided 99% interval, by degrees of freedom from 1 on.
_T = (63.66, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169)
_WIDEST = math.log(1e6)


@dataclass(frozen=True)
class Round:
    """One figure in four spells, of which each side had two. More is worse."""

    baseline: tuple[float, float]
    candidate: tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    baseline: float
    candidate: float
    low: float
    high: float
    noise: float

    @property
    def ratio(self) -> float:
        return self.candidate / self.baseline


def estimate(rounds: Sequence[Round]) -> Estimate:
    """From at least two rounds. It works on logarithms, since noise multiplies a time."""
    old = [fmean(map(math.log, each.baseline)) for each in rounds]
    new = [fmean(map(math.log, each.candidate)) for each in rounds]
    differences = [after - before for before, after in zip(old, new, strict=True)]
    against_itself = fmean(math.log(each.baseline[0] / each.baseline[1]) ** 2 for each in rounds)
    # A few rounds may agree by luck. Two single spells differ by twice the variance of two pairs.
    spread = max(variance(differences), against_itself / 2)
    reach = min(_t(len(rounds) - 1) * math.sqrt(spread / len(rounds)), _WIDEST)
    middle = fmean(differences)
    logs = (fmean(old), fmean(new), middle - reach, middle + reach, math.sqrt(against_itself))
    return Estimate(*map(math.exp, logs))


def _t(freedom: int) -> float:
    return _T[freedom - 1] if freedom <= len(_T) else 2.576 + 5.93 / freedom
