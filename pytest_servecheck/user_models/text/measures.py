"""How far two answers of a text model lie apart."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from pytest_servecheck.protocols.text.embeddings import cosine
from pytest_servecheck.report.text_log import Exchange, Step

# Rounding moved the cosine of no embedding by a thousandth, and each fault by 0.03 or more.
LEAST_COSINE = 0.999
# With no baseline, these must allow for the rounding of a model in 4 bits. Another caller's answer
# lies further off.
LEAST_COSINE_IN_A_BATCH, LARGEST_GAP_IN_A_BATCH = 0.99, 1.0


def gap(old: Sequence[Step], new: Sequence[Step]) -> float | None:
    """The mean difference in the logprobs of `old`'s likeliest tokens. None without any.

    It takes in the first token that differs and no more, since other texts follow that.
    """
    differences: list[float] = []
    for before, after in zip(old, new, strict=False):
        if not after.top:
            break
        # A token that has left the list is at most as likely as the last one in it.
        floor = min(after.top.values())
        for token, logprob in before.top.items():
            differences.append(abs(logprob - after.top.get(token, min(floor, logprob))))
        if before.token != after.token:
            break
    return fmean(differences) if differences else None


def least_cosine(old: Exchange, new: Exchange) -> float:
    if len(old.embeddings) != len(new.embeddings):
        return 0.0
    pairs = zip(old.embeddings, new.embeddings, strict=True)
    return min((cosine(np.array(one), np.array(other)) for one, other in pairs), default=1.0)


def distance(old: Exchange, new: Exchange) -> float:
    """As `Exchange.noise` has it."""
    if old.embeddings:
        return max(1 - least_cosine(old, new), 0.0)
    return gap(old.steps, new.steps) or 0.0
