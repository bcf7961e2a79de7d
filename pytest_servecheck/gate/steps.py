"""Name the first step of an ensemble that differs on the two sides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pytest_servecheck.core.text import counted
from pytest_servecheck.report.gate_records import StepTrace
from pytest_servecheck.user_models.step_traces import distance

# The share of an output's norm up to which a difference may be rounding.
_ROUNDING = {"FP64": 1e-12, "FP32": 1e-5, "FP16": 2e-3, "BF16": 2e-2}
# A few repeats show less noise than there is.
_NOISE_MARGIN = 5


@dataclass(frozen=True)
class _Gap:
    output: str
    size: float
    is_past_rounding: bool


def first_step_that_differs(
    old: Sequence[StepTrace], new: Sequence[StepTrace], changed_files: Collection[str]
) -> tuple[str, str]:
    """Its model, or "" if none was found, and a sentence. `changed_files` names models."""
    before, slight, is_exact = _numbered(old), "", True
    requests: set[str] = set()
    for key, now in _numbered(new).items() if old else ():
        opening = f"The first step that differs is {now.model}"
        if (was := before.get(key)) is None:
            return now.model, f"{opening}, which the baseline does not have."
        common = was.outputs.keys() & now.outputs.keys()
        requests |= common
        if is_exact and any(was.inputs.get(each) != now.inputs.get(each) for each in common):
            return now.model, f"{opening}: the ensemble hands it other inputs."
        gaps = list(_gaps(was, now, common))
        is_exact &= not (gaps or was.noise or now.noise) and _has_same_bits(was, now, common)
        if not gaps:
            continue
        worst = max(gaps, key=lambda gap: (gap.is_past_rounding, gap.size))
        if worst.is_past_rounding or now.model in changed_files:
            files = ", and its files changed" * (now.model in changed_files)
            return now.model, f"{opening}, in {worst.output}{files}.{slight}"
        slight = slight or f" Before it, {now.model} differs by no more than rounding."
    return "", _unfound(new, changed_files, len(requests), is_slight=bool(slight))


def _unfound(
    steps: Sequence[StepTrace], changed_files: Collection[str], requests: int, *, is_slight: bool
) -> str:
    beyond = " beyond rounding" * is_slight
    seen = (
        f"No step differs{beyond} in the {counted(requests, 'request')} that went through each."
        if requests
        else "Its steps were not followed on both sides."
    )
    changed = [each.model for each in steps if each.model in changed_files]
    return f"{seen} The first step whose files changed is {changed[0]}." if changed else seen


def _numbered(steps: Sequence[StepTrace]) -> dict[tuple[str, int], StepTrace]:
    seen: Counter[str] = Counter()
    numbered = {}
    for step in steps:
        seen[step.model] += 1
        numbered[step.model, seen[step.model]] = step
    return numbered


def _has_same_bits(old: StepTrace, new: StepTrace, requests: Collection[str]) -> bool:
    return all(
        own[:2] == new.outputs[request].get(name, own)[:2]
        for request in requests
        for name, own in old.outputs[request].items()
    )


def _gaps(old: StepTrace, new: StepTrace, requests: Collection[str]) -> Iterator[_Gap]:
    """Those past the baseline's noise."""
    for request in sorted(requests):
        for name, was in old.outputs[request].items():
            size = distance(was, new.outputs[request].get(name, was))
            if size > _NOISE_MARGIN * old.noise.get(name, 0.0):
                yield _Gap(name, size, size > _ROUNDING.get(was[0].partition(" ")[0], 0.0))
