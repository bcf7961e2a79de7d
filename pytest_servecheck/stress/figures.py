"""A spell of traffic in figures, and those figures against the user's limits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pytest_servecheck.core.stress_settings import StressSettings
from pytest_servecheck.report.stress_records import (
    PERCENTILES,
    StressFigures,
    milliseconds,
    rounded,
)
from pytest_servecheck.stress.driver import Spell

# Python runs one thread at a time, so from this share of a core on, answers wait to be read.
_BUSY_CLIENT = 0.6
# On a crowded machine it gets less than that, and the server's own account has to tell.
_WORKING_CLIENT = 0.2
# A percentile rests on at least three slower requests.
_LEAST_REQUESTS = {"p50": 20, "p95": 60, "p99": 300, "first_token_p95": 60}


def least_requests(settings: StressSettings) -> int:
    return max((_LEAST_REQUESTS[name] for name in settings.latency_limits), default=0)


def figures_of(spell: Spell) -> StressFigures:
    """Of a spell with an answer."""
    latencies = dict(zip(PERCENTILES, np.percentile(spell.latencies, PERCENTILES), strict=True))
    return StressFigures(
        callers=spell.demand.callers,
        rate=spell.demand.rate,
        seconds=spell.seconds,
        requests=spell.requests,
        errors=spell.requests - len(spell.latencies),
        checked=spell.checked,
        throughput=spell.throughput,
        p50=latencies[50],
        p95=latencies[95],
        p99=latencies[99],
        latencies=list(latencies.values()),
        client_seconds=spell.cpu_seconds / spell.requests,
        bottleneck=bottleneck_of([spell]),
    )


def bottleneck_of(spells: Sequence[Spell], in_server_s: float | None = None) -> str:
    """Empty unless our client, more than the server, set the pace.

    `in_server_s` is a request's mean time, as the server counts.
    """
    busy = sum(each.cpu_seconds for each in spells) / (sum(each.seconds for each in spells) or 1)
    mean_s = sum(sum(each.latencies) for each in spells) / sum(len(s.latencies) for s in spells)
    if in_server_s is not None and in_server_s < mean_s / 2 and busy >= _WORKING_CLIENT:
        why = f"a request spent only {milliseconds(in_server_s)} in the model and its queue"
    elif busy >= _BUSY_CLIENT:
        why = f"it kept {min(busy, 1):.0%} of a core busy"
    else:
        return ""
    return f"Our client is the bottleneck ({why}), so the server may be faster than this."


def is_behind(spell: Spell) -> bool:
    """Whether requests arrive faster than they are answered, so that each waits longer."""
    if not spell.demand.rate or len(spell.latencies) < _LEAST_REQUESTS["p50"]:
        return False
    first, *_, last = (np.median(each) for each in np.array_split(spell.latencies, 4))
    return bool(last > 3 * first and last - first > spell.seconds / 10)


def missed_limits(figures: StressFigures, settings: StressSettings) -> Iterator[tuple[str, str]]:
    """Each with the figure's name."""
    for name, limit in settings.latency_limits.items():
        # Only a model that generates text has a first token.
        if (seen := getattr(figures, name) or 0) > limit:
            yield (
                name,
                f"{name.replace('_', ' ')} is {milliseconds(seen)}, past {milliseconds(limit)}",
            )
    if settings.min_throughput and figures.throughput < settings.min_throughput:
        seen = f"{rounded(figures.throughput)} answers/s"
        yield "throughput", f"throughput is {seen}, under {settings.min_throughput:g}"
    # Else a server would meet a limit on latency by turning requests away.
    allowed = settings.max_errors or 0
    if (share := figures.errors / figures.requests) > allowed:
        yield "errors", f"{100 * share:.3g}% of requests got an error, past {100 * allowed:g}%"
