"""Turn what was measured under load into failures and warnings."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.stress_settings import StressSettings
from pytest_servecheck.core.text import counted
from pytest_servecheck.report.stress_records import (
    Ratio,
    SpeedComparison,
    StressFigures,
    milliseconds,
    size_text,
)
from pytest_servecheck.stress.figures import missed_limits
from pytest_servecheck.stress.leaks import Device, Growth

# What counts as the worst leak, since a failure's extent runs from 0 to 1.
_WORST_LEAK = 2**30
_MORE_CAPACITY = "Add instances, or batch its requests"


def assert_limits(figures: StressFigures, settings: StressSettings) -> None:
    __tracebackhide__ = True
    if not (missed := dict(missed_limits(figures, settings))):
        return
    cause, fix = "", "Make the model faster, or change the limit under 'stress'."
    if figures.bottleneck:
        cause = f"{figures.bottleneck} The limit is not shown to hold."
        fix = "Run it on a machine with idle cores, or with fewer callers or a lower rate."
    elif "errors" in missed:
        cause, fix = "Its queue is full.", f"{_MORE_CAPACITY}, or allow some with 'max-errors'."
    elif (figures.queue_seconds or 0) > figures.p50 / 2:
        waited = milliseconds(figures.queue_seconds or 0)
        cause = f"Requests spend most of their time in the server's queue, {waited} on average."
        fix = f"{_MORE_CAPACITY}. If they wait for a batch to fill, shorten that delay."
    observed = f"With {figures.demand}, {'; '.join(missed.values())}."
    raise _failure("past a limit", observed, cause, figures.sentence(), fix)


def leak_failure(leaks: Mapping[Device, Growth], requests: int, allowed: int) -> CheckFailed:
    said = [
        f"The {'GPU' if device == 'gpu' else 'server'}'s memory grows by {size_text(each.rate)} "
        f"with each request."
        for device, each in leaks.items()
    ]
    evidence = [
        f"{device}: {size_text(each.size)} more over {each.requests:,} of the last requests, at "
        f"{', '.join(map(size_text, each.rates))} a request"
        for device, each in leaks.items()
    ]
    failure = _failure(
        "leak",
        f"{' '.join(said)} It had not levelled off after {counted(requests, 'request')}.",
        "Likely something keeps a part of each request or answer: a list, a cache with no bound, "
        "or tensors that hold on to their gradients.",
        "\n".join(evidence),
        "Free it, or bound it. If it has a bound that these requests did not reach, raise "
        f"'stress.seconds', or 'stress.max-leak' from {size_text(allowed)}.",
    )
    failure.extent = {device: min(each.rate / _WORST_LEAK, 1) for device, each in leaks.items()}
    return failure


def assert_no_slower(speed: SpeedComparison) -> list[str]:
    """Returns the warnings."""
    __tracebackhide__ = True
    past = [each for each in speed.ratios if each.is_past]
    open_ = [each for each in speed.ratios if not (each.is_past or each.is_within)]
    evidence = "\n".join(filter(None, [*map(str, speed.ratios), speed.method, speed.bottleneck]))
    if past:
        raise _failure(
            "slower",
            f"It is slower than the baseline, {_beyond('past', past)}.",
            _why_slower(speed.ratios),
            evidence,
            "If that is meant, raise 'max-ratio.latency', or accept gate.latency for the model.",
        )
    undecided = f"Its speed is undecided, since the noise reaches {_beyond('across', open_)}."
    longer = "Raise 'stress.decide-within', or use a quieter machine."
    if any(each.blocks for each in open_):
        cause = "The machine is too noisy, or the true ratio is too close to the limit."
        raise _failure("undecided", f"{undecided} Your limit is not met.", cause, evidence, longer)
    return [f"{undecided} {longer}"] if open_ else []


def _beyond(word: str, ratios: list[Ratio]) -> str:
    limits = " and ".join(dict.fromkeys(f"{each.limit:g}" for each in ratios))
    return f"{word} the limit of {limits}: {'; '.join(map(str, ratios))}"


def _why_slower(ratios: list[Ratio]) -> str:
    by_name = {each.figure: each for each in ratios}
    alone, others = by_name["alone"], [each for each in ratios if each.is_past]
    if all(each.figure == "p95" for each in others) and by_name["p50"].is_within:
        return "Likely some requests stall, or some inputs cost more, since the median holds."
    # Half of the slowdown, on the scale of logarithms.
    if alone.ratio**2 < min(each.ratio for each in others):
        return (
            "Likely it serves fewer requests at once, since a lone request is hardly slower: "
            "fewer instances or threads, smaller batches, or a new lock."
        )
    if by_name["throughput"].is_within:
        return "Likely each request waits for something, such as a batch, since throughput holds."
    return "Likely each request takes more work, since a lone one is slower too."


def _failure(symptom: str, observed: str, cause: str, evidence: str, fix: str) -> CheckFailed:
    failure = CheckFailed(symptom, observed, cause=cause, evidence=evidence, fix=fix)
    # It holds no value of a request.
    failure.discreetly = observed
    return failure
