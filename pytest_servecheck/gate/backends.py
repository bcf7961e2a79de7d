"""A backend that none of the user's models uses is reported, and does not block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pytest_servecheck.core.rule import area_of
from pytest_servecheck.gate.checks import is_broken
from pytest_servecheck.report.gate_records import Difference
from pytest_servecheck.report.records import Result, TargetRecord

_NAME_YOUR_MODELS = "If your models are named, this blocks only when one of them uses it."


def is_unused(backend: str, target: TargetRecord) -> bool:
    """Its folder's name may go on with a version, as in tensorflow2."""
    return target.backends_used is not None and not backend.startswith(tuple(target.backends_used))


def unused_backends(old: Result | None, new: Result, target: TargetRecord) -> list[str]:
    """Those that a check of the zoo is about, unless the user has a model for any of them."""
    backends = sorted({*new.backends, *(old.backends if old else ())})
    if area_of(new.rule) == "model" or is_broken(new):
        return []
    return backends if all(is_unused(each, target) for each in backends) else []


def lost_backends(old: TargetRecord, new: TargetRecord) -> Iterator[Difference]:
    """Those that block."""
    hint = f" {_NAME_YOUR_MODELS}" if new.backends_used is None else ""
    for name in _gone(old, new):
        if not is_unused(name, new):
            text = f"The backend {name} is gone.{hint}"
            yield Difference(rule="gate.backend", case=name, text=text)


def unused_warnings(
    old: TargetRecord, new: TargetRecord, changed: Iterable[tuple[str, str]]
) -> Iterator[str]:
    """`changed` has the backend and rule of each check that would otherwise have blocked."""
    rules: dict[str, set[str]] = {name: set() for name in _gone(old, new) if is_unused(name, new)}
    gone = set(rules)
    for name, rule in changed:
        rules.setdefault(name, set()).add(rule)
    for name, own in rules.items():
        state = "is gone" if name in gone else f"does worse in {', '.join(sorted(own))}"
        yield f"The backend {name} {state}. None of your models uses it, so that does not block."


def _gone(old: TargetRecord, new: TargetRecord) -> list[str]:
    if old.server != new.server or "backends" not in new.stack:
        return []
    had, has = (set(side.stack.get("backends", "").split()) for side in (old, new))
    # A backend that came in two versions goes on as the later one, under its plain name.
    return sorted(name for name in had - has if name.removesuffix("2") not in has)
