"""Where one side ran on a hosted stand-in, and the other on the server's own backend."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from pytest_servecheck.core.rule import area_of
from pytest_servecheck.core.text import counted
from pytest_servecheck.gate.checks import Finding, fails_a_run, has_run, is_broken, state_of, why
from pytest_servecheck.gate.sides import ABSENT, Side
from pytest_servecheck.report.failure import with_cause
from pytest_servecheck.report.records import Result, TargetRecord

_OTHER = {"baseline": "candidate", "candidate": "baseline"}


def hosted_side(old: Result | None, new: Result) -> str:
    """The role of the side on which alone a stand-in ran this check. Empty for both or neither."""
    if not (old and old.exercised and new.exercised) or old.hosted == new.hosted:
        return ""
    return "baseline" if old.hosted else "candidate"


def allow_for_hosting(
    old: Result | None, new: Result, found: Finding, target: TargetRecord, *, strict: bool
) -> Finding:
    """What a stand-in did is no evidence about the server, so nothing regressed or was fixed.

    What the user's models do is what callers would get, so they block all the same.
    """
    role, is_users = hosted_side(old, new), area_of(new.rule) == "model"
    if is_users:
        return _with_caveat(new, found, role) if role else found
    if old is None or found.change == "same" or is_broken(new):
        return found
    is_native = "build" not in target.stack
    lacks_backend = not has_run(new) and not new.message.startswith(ABSENT)
    if is_native and old.hosted and has_run(old) and lacks_backend:
        text = (
            f"Only a hosted stand-in ran it on the baseline, and now it {state_of(new)}{why(new)}"
        )
        return replace(found, change="new", blocks=False, text=text)
    if not role:
        return found
    ours, theirs = "a hosted stand-in", "the server's own backend"
    was, now = (ours, theirs) if role == "baseline" else (theirs, ours)
    text = f"It {state_of(old)} on {was}, and {state_of(new)} on {now}{why(new)}"
    return replace(found, change="new", blocks=fails_a_run(new, strict=strict), text=text)


def backend_changes(old: Side, new: Side) -> dict[str, str]:
    """Lines, by the title's words for them."""
    return {
        f"{'hosted to native' if role == 'baseline' else 'native to hosted'} backends": (
            f"backends: the {role} ran servecheck's hosted stand-ins, and the {_OTHER[role]} the "
            "server's own"
        )
        for role in _mixed(old, new)
    }


def hosting_limits(old: Side, new: Side) -> Iterator[str]:
    for side, whose in ((new, ""), (old, " of the baseline")):
        hosted = [each for each in side.results.values() if each.hosted and each.exercised]
        names = {each.model for each in hosted if area_of(each.rule) == "model" and each.case}
        if hosted:
            checks = counted(len(hosted), "check") + whose
            models = f" They ran {', '.join(sorted(filter(None, names)))}." if names else ""
            yield (
                f"Hosted backends, in {checks}: the server's native ones went untested there."
                f"{models}"
            )
    for role, count in _mixed(old, new).items():
        yield (
            f"A hosted stand-in on the {role} only, in {counted(count, 'check')}: a difference "
            "there may be between the backends, and not between the releases or the models."
        )


def _mixed(old: Side, new: Side) -> Counter[str]:
    return Counter(filter(None, (hosted_side(old.counterpart(r), r) for r in new.results.values())))


def _with_caveat(new: Result, found: Finding, role: str) -> Finding:
    caveat = (
        f"The {role} ran it on a hosted stand-in, and the {_OTHER[role]} on the server's own "
        "backend, so the backends may differ where the releases do not."
    )
    objections = [
        each.model_copy(update={"text": f"{each.text} {caveat}"}) for each in found.objections
    ]
    if found.change not in ("regressed", "fixed"):
        return replace(found, objections=objections)
    new.message = with_cause(new.message, caveat)
    return replace(found, text=f"{found.text} {caveat}", objections=objections)
