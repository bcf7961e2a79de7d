"""How one check changed between the sides."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_servecheck.core.observations import HONOURED, REFUSED
from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import shorten
from pytest_servecheck.report.gate_records import Change, Difference
from pytest_servecheck.report.records import Result

_FAILING = (Outcome.FAILED, Outcome.KNOWN)
_RAN = (Outcome.PASSED, *_FAILING)
# A fault that depends on timing or on neighbours varies by less than this from run to run.
_MUCH_WORSE = 5
_FIELD = re.compile(r"^(Cause|Observed) +(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Finding:
    change: Change
    blocks: bool
    text: str
    # Of a model: its values were compared, what else blocks, and what is worth a look.
    is_compared: bool = False
    objections: Sequence[Difference] = ()
    warnings: Sequence[str] = ()
    # What the comparison had to do without.
    lacks: Sequence[str] = ()
    # It would block, if the user had a model for one of these.
    unused_backends: Sequence[str] = ()


def has_run(result: Result | None) -> bool:
    return result is not None and result.outcome in _RAN


def is_broken(result: Result) -> bool:
    """It failed with no symptom: its set-up broke, which says nothing about the server."""
    return result.outcome is Outcome.FAILED and not result.symptom


def fails_a_run(result: Result, *, strict: bool) -> bool:
    return result.outcome is Outcome.FAILED or (strict and result.outcome is Outcome.KNOWN)


def compare_check(old: Result | None, new: Result, *, strict: bool) -> Finding:
    fails = fails_a_run(new, strict=strict)
    if new.cut:
        return Finding("regressed" if has_run(old) else "same", True, f"Not compared{why(new)}")
    if old is None or not has_run(old):
        change: Change = "new" if old is None or has_run(new) else "same"
        # It failed on both sides, and that was put down to an earlier check's failure.
        if old and (worse := _worsening(old, new)):
            return Finding("regressed", True, worse)
        return Finding(change, fails, f"It is new, and {state_of(new)}{why(new)}")
    went = f"It {state_of(old)} before, and now {state_of(new)}"
    if not has_run(new):
        return Finding("regressed", True, f"It ran before, and now {state_of(new)}{why(new)}")
    if new.outcome is Outcome.PASSED and old.seen == HONOURED and REFUSED in (new.seen or ""):
        return Finding("regressed", True, "The request was honoured before, and is refused now.")
    if new.outcome is Outcome.PASSED:
        change = "same" if old.outcome is Outcome.PASSED else "fixed"
        return Finding(change, False, f"{went}{why(old)}")
    if _is_partly_fixed(old, new):
        text = f"It is partly fixed, and still {state_of(new).replace('failed', 'fails')}{why(new)}"
        return Finding("same", fails and strict, text, warnings=[text])
    if old.outcome is Outcome.PASSED or old.symptom != new.symptom or is_broken(new):
        return Finding("regressed", True, f"{went}{why(new)}")
    if worse := _worsening(old, new):
        return Finding("regressed", True, worse)
    return Finding("same", fails and strict, f"It fails on both sides with {new.symptom}{why(new)}")


def _is_partly_fixed(old: Result, new: Result) -> bool:
    """Its symptom is another, but the baseline had that one too, and nothing is new or worse."""
    had_it = any(f"{part} ".startswith(f"{new.symptom} ") for part in old.extent)
    is_less = set() < new.extent.keys() < old.extent.keys() and not _worsening(old, new)
    return old.symptom != new.symptom and had_it and is_less


def _worsening(old: Result, new: Result) -> str:
    """Empty unless both fail, and the candidate does so in a new part or by far more."""
    changes = [
        f"{part} is wrong by {_percent(size)}, and was by {_percent(old.extent[part])}"
        if part in old.extent
        else f"{part} is new"
        for part, size in new.extent.items()
        if old.extent and size > _MUCH_WORSE * old.extent.get(part, 0)
    ]
    worse = f"It fails on both sides, and is much worse now ({'; '.join(changes)}){why(new)}"
    return worse if changes else ""


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def state_of(result: Result) -> str:
    if result.outcome is Outcome.PASSED:
        return f"passed with {result.seen}" if result.seen else "passed"
    if result.outcome in _FAILING:
        return f"failed with {result.symptom}" if result.symptom else "broke"
    return "is unsupported" if result.outcome is Outcome.UNSUPPORTED else "did not run"


def why(result: Result) -> str:
    """The end of a sentence: the known defect, the cause, or what was observed."""
    fields = dict(_FIELD.findall(result.message))
    cause = fields.get("Cause", "").replace("Unknown.", "")
    reason = result.defect or cause or fields.get("Observed") or result.message.partition("\n")[0]
    return f": {shorten(reason, 300).rstrip('.')}." if reason else "."
