"""What differs between the two servers as wholes, and what a verdict holds for."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.report.gate_records import Difference
from pytest_servecheck.report.records import TargetRecord
from pytest_servecheck.servers.base import server_kind


def stack_changes(old: TargetRecord, new: TargetRecord) -> list[str]:
    before, after = (
        {"server": f"{side.server} {side.version}".strip(), "device": side.device, **side.stack}
        for side in (old, new)
    )
    return [
        f"{part}: {before.get(part) or 'none'} to {after.get(part) or 'none'}"
        for part in {**before, **after}
        if before.get(part) != after.get(part)
    ]


def release_changes(old: TargetRecord, new: TargetRecord) -> list[str]:
    if old.server != new.server or not (old.version and new.version):
        return []
    try:
        return server_kind(new.server).changes_between(old.version, new.version)
    except BadInput:
        # A stored report may be of a server whose package is not installed here.
        return []


def losses(old: TargetRecord, new: TargetRecord) -> Iterator[Difference]:
    if old.device == "gpu" and new.device != "gpu":
        text = f"The baseline ran on a GPU, and the candidate's device is {new.device}."
        yield Difference(rule="gate.device", text=text)
    if old.server == new.server and "backends" in new.stack:
        had, has = (set(side.stack.get("backends", "").split()) for side in (old, new))
        for backend in sorted(had - has):
            yield Difference(
                rule="gate.backend", case=backend, text=f"The backend {backend} is gone."
            )


def holds_for(old: Side, new: Side) -> Iterator[str]:
    stack = new.target.stack
    if new.target.device == "gpu":
        gpu, driver = (stack.get(part, "(not known)") for part in ("gpu", "driver"))
        yield f"The GPU {gpu}, with driver {driver}."
    elif new.target.device == "cpu":
        yield "The CPU only: nothing ran on a GPU."
    else:
        yield "Whatever device the running server uses, which is not known."
    if hosted := sum(each.hosted and each.exercised for each in new.results.values()):
        yield f"Hosted backends, in {hosted} checks: the server's native ones went untested there."
    chosen = [*new.selected.only, *new.selected.rules]
    if chosen or new.selected.deselected:
        yield f"The selected checks only{': ' * bool(chosen)}{', '.join(chosen)}."
    if unasked := sum(not old.selected.keeps(each) for each in new.results.values()):
        yield f"Not for {unasked} checks that were deselected when the baseline was recorded."
