"""What a gate makes of a model's speed: timed in turns, or else measured apart on each side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_servecheck.core.gate_settings import MaxRatio
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.gate.checks import Finding, why
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.report.failure import split_message
from pytest_servecheck.report.gate_records import Difference
from pytest_servecheck.report.records import LEAK, LIMITS, OUTPUTS, SPEED, STRESS, Result
from pytest_servecheck.report.stress_records import milliseconds, rounded

# The name by which a slowdown is accepted, however it was measured.
LATENCY = "gate.latency"

# With no limit set, figures from two moments are pointed out from here on.
_LARGE_RATIO, _NOISE_S, _SPREADS = 2.0, 0.002, 3


def compare_timed(new: Result, found: Finding) -> Finding:
    """Speed and limits block whatever the baseline did. A leak is told with its size."""
    is_due = new.rule in (SPEED, LIMITS) or (new.rule == LEAK and found.blocks)
    if is_due and new.outcome is Outcome.FAILED:
        fields = split_message(new)[1]
        text = " ".join(fields.get(label, "") for label in ("Observed", "Cause"))
        change = "regressed" if new.rule == SPEED else found.change
        return Finding(change, True, text.replace("Unknown.", "").strip() or found.text)
    return Finding("same", False, "") if new.rule == SPEED and not new.cut else found


@dataclass
class Untimed:
    """Of the models that were not timed in turns."""

    objections: list[Difference] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The cases, by the reason.
    reasons: dict[str, list[str]] = field(default_factory=dict)

    @property
    def holds_for(self) -> list[str]:
        return [
            f"Not for the speed of {', '.join(cases)}, which was not timed in turns{reason}"
            for reason, cases in self.reasons.items()
        ]


def judge_untimed(baseline: Side, candidate: Side, limits: MaxRatio) -> Untimed:
    """Figures from another hour or machine block only past a limit that the user set."""
    found = Untimed()
    timed = {name for r in candidate.results.values() if r.speed for name in (r.case, r.model)}
    for new in (each for each in candidate.results.values() if each.rule == OUTPUTS):
        old = baseline.counterpart(new)
        if new.case in timed or not (old and _is_whole(old) and _is_whole(new)):
            continue
        attempt = candidate.results.get(f"{SPEED}:{new.case}")
        reason = why(attempt) if attempt and attempt.outcome is Outcome.NOT_RUN else "."
        found.reasons.setdefault(reason, []).append(new.case)
        faults, remarks = [], []
        figures = list(_figures(old, new, baseline, candidate))
        for name, before, after, noise_s in figures:
            limit = (limits.throughput if name == "throughput" else None) or limits.latency
            shown = _per_second if name == "throughput" else milliseconds
            ratio = after / before
            text = f"Its {name} went from {shown(before)} to {shown(after)}"
            text += f", {ratio:.2f} times as slow"
            if limit and ratio > limit:
                faults.append(f"{text}, past the limit of {limit:g}.")
            elif ratio > _LARGE_RATIO and after - before > noise_s:
                remarks.append(f"{text}.")
        measured = {name for name, *_ in figures}
        faults += [
            f"Its {name} has a limit, and was not measured on both sides."
            for name in ("latency", "throughput")
            if getattr(limits, name) and name not in measured
        ]
        apart = "The two sides were measured at different times."
        if faults:
            text = " ".join([*faults, apart])
            said = Difference(rule=LATENCY, case=new.case, model=new.model, text=text)
            found.objections.append(said)
        elif remarks:
            found.warnings.append(" ".join([f"{new.case}:", *remarks, apart]))
    return found


def _is_whole(result: Result) -> bool:
    return bool(result.recording and result.recording.outputs)


def _per_second(seconds: float) -> str:
    return f"{rounded(1 / seconds)} answers/s"


def _figures(
    old: Result, new: Result, baseline: Side, candidate: Side
) -> Iterator[tuple[str, float, float, float]]:
    """A name, the seconds on each side, and what noise may add."""
    assert old.recording
    assert new.recording
    # The candidate's own spread is left out: a slower candidate would excuse itself with it.
    noise_s = max(_NOISE_S, _SPREADS * old.recording.latency_spread)
    if old.recording.latency_seconds and new.recording.latency_seconds:
        yield "latency", old.recording.latency_seconds, new.recording.latency_seconds, noise_s
    loaded = candidate.results.get(f"{STRESS}:{new.case}")
    earlier = loaded and baseline.counterpart(loaded)
    was, now = earlier and earlier.stress, loaded and loaded.stress
    if was and now and (was.callers, was.rate) == (now.callers, now.rate):
        if was.p50 and was.p95:
            yield "p50 under load", was.p50, now.p50, noise_s
            yield "p95 under load", was.p95, now.p95, noise_s
        if was.throughput and now.throughput:
            yield "throughput", 1 / was.throughput, 1 / now.throughput, 0
