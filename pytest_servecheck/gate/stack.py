"""What differs between the two servers as wholes, and what a verdict holds for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.text import counted
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate.backends import lost_backends
from pytest_servecheck.gate.hosting import hosting_limits
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.report.basis import moved_in
from pytest_servecheck.report.gate_records import Difference
from pytest_servecheck.report.records import OUTPUTS, TargetRecord, is_about_one_model
from pytest_servecheck.servers.base import server_kind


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
    is_stand_in = "build" in old.stack and "build" not in new.stack
    ours = (
        " The baseline had a hosted stand-in for it, and the candidate has nothing." * is_stand_in
    )
    for loss in lost_backends(with_backends_to_keep(old, new), new):
        yield loss.model_copy(update={"text": loss.text + ours})


def with_backends_to_keep(old: TargetRecord, new: TargetRecord) -> TargetRecord:
    """A candidate that we installed has only the stand-ins that its run asked for."""
    if "build" in new.stack and "build" not in old.stack:
        return old.model_copy(update={"stack": {**old.stack, "backends": ""}})
    return old


def holds_for(old: Side, new: Side) -> Iterator[str]:
    stack = new.target.stack
    if new.target.device == "gpu":
        gpu, driver = (stack.get(part, "(not known)") for part in ("gpu", "driver"))
        yield f"The GPU {gpu}, with driver {driver}."
    elif new.target.device == "cpu":
        yield "The CPU only: nothing ran on a GPU."
    else:
        yield "Whatever device the running server uses, which is not known."
    yield from _committed(old.target)
    yield from _moved(old, new)
    yield from hosting_limits(old, new)
    chosen = [*new.selected.only, *new.selected.rules]
    if chosen or new.selected.deselected:
        yield f"The selected checks only{': ' * bool(chosen)}{', '.join(chosen)}."
    if unasked := sum(not old.selected.keeps(each) for each in new.results.values()):
        checks = counted(unasked, "check")
        yield f"Not for {checks} deselected when the baseline was recorded."


def _committed(baseline: TargetRecord) -> Iterator[str]:
    if baseline.models_from:
        yield (
            f"The baseline's models are those of {baseline.models_from}. Its settings and samples "
            "are the working tree's."
        )
    if baseline.shared_files:
        yield (
            "Not for a change in these, which both sides got from the working tree, so they were "
            f"not compared: {listed(baseline.shared_files)}."
        )


def _moved(old: Side, new: Side) -> Iterator[str]:
    before, after = moved_in(old.results.values()), moved_in(new.results.values())
    sides = {"the baseline": before, "the candidate": after}
    for side, names in ({"both sides": after} if before == after else sides).items():
        if names:
            yield f"Not for the GPU that {names} asked for: on {side}, the CPU took its place."


def limits(old: Side, new: Side, lacks: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """What a verdict left out or did without. `lacks` has that of each model's comparison."""
    recorded = [each for each in old.results.values() if each.rule == OUTPUTS]
    checked = {each.case for each in new.results.values() if is_about_one_model(each)}
    unselected = {each.case for each in recorded if not new.selected.keeps(each)}
    if left_out := sorted((unselected | new.selected.left_out) - checked):
        yield f"Not for these models, which were not selected: {', '.join(left_out)}."
    cases: dict[str, list[str]] = {}
    for case, texts in lacks.items():
        for text in texts:
            cases.setdefault(text, []).append(case)
    for text, names in cases.items():
        yield f"{text} {', '.join(names)}."
    unmeasured = [
        each.selector
        for each in new.results.values()
        if each.extent and (was := old.counterpart(each)) and was.symptom and not was.extent
    ]
    if unmeasured:
        yield (
            "Not for whether these failures have grown, since the baseline does not say how bad "
            f"they were: {listed(unmeasured)}."
        )
