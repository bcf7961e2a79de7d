"""Hold one model's two recordings against each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate.drift import DriftMeter, describe_drift
from pytest_servecheck.gate.inputs_again import requests_of
from pytest_servecheck.gate.noise import has_grown, is_too_noisy
from pytest_servecheck.gate.pairing import Call, pair_outputs, read_calls, read_sensitivity
from pytest_servecheck.gate.replay import Replay, ReplayJudge, SideAnswers
from pytest_servecheck.report.gate_records import Drift, Recording
from pytest_servecheck.report.request_records import ByRequest
from pytest_servecheck.user_models.comparison import Comparer
from pytest_servecheck.user_models.model_run import is_among

SYMPTOMS = _SIGNATURE, _FORM, _DRIFT = "changed signature", "changed output", "drift"


@dataclass
class Comparison:
    # Sentences, by symptom.
    faults: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Why values were not compared. Any of these keeps the model from counting as compared.
    obstacles: list[str] = field(default_factory=list)
    # What was not compared, and does not keep the rest from counting.
    lacks: list[str] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)
    by_request: ByRequest | None = None
    # Where the answers themselves point to one.
    cause: str = ""


def compare_recordings(
    old: Recording, new: Recording, folders: tuple[Path, Path], settings: ModelSettings
) -> Comparison:
    """Both are whole. `folders` hold their files."""
    found = Comparison()
    if changes := list(signature_changes(old, new)):
        found.faults[_SIGNATURE] = changes
    before, after = read_calls(old, folders[0]), read_calls(new, folders[1])
    # A slow machine leaves out the further rows, which come last.
    unsent = [call for key, call in before.items() if not call.rows and key not in after]
    if next(iter(before)) not in after or any(call.sample for call in unsent):
        found.obstacles.append(
            "Its outputs came from different inputs. Gate the candidate with "
            "--servecheck-baseline, which sends it the baseline's."
        )
        return found
    if unsent:
        found.lacks.append("Not for some generated rows, which only the baseline was sent, in")
    _find_gaps(old, new, before, after, found)
    calls = [(call, after[key]) for key, call in before.items() if key in after]
    pairs, misshapen = pair_outputs(calls, old, new)
    # A changed declaration has said so already.
    if misshapen and not found.faults:
        found.faults[_FORM] = misshapen
    device = "cpu" if old.device == new.device == "cpu" else "gpu"
    meters = [
        DriftMeter(name, own, settings, device, batched=bool(old.max_batch))
        for name, own in pairs.items()
        if not is_among(name, settings.random)
    ]
    sensitivity = read_sensitivity(old, folders[0])
    for meter in (each for each in meters if each.name in sensitivity):
        meter.rounding.scales.learn_sensitivity(*sensitivity[meter.name])
    measured = [meter for meter in meters if _measure(meter, old, new, found)]
    comparer = Comparer(settings, device, batched=bool(old.max_batch))
    for meter in meters:
        comparer.share_rounding(meter.name, meter.rounding)
    sides = SideAnswers(old, folders[0], before), SideAnswers(new, folders[1], after)
    try:
        replay = ReplayJudge(old, pairs, settings, comparer).compare(*sides)
    except CheckFailed as failure:
        found.obstacles += [failure.observed] * (failure.observed not in found.obstacles)
        return found
    if replay.changes.compared:
        found.by_request = replay.changes.summary(requests_of(new, folders[1], settings))
    _enter_replay(replay, old, new, found)
    # The figures of an output that only a request beyond the saved ones shows to have moved.
    for place, drift in enumerate(found.drift):
        if not drift.drifted and (pair := replay.first_changed.get(name := drift.output)):
            meter = DriftMeter(
                name, [*pairs[name], pair], settings, device, batched=bool(old.max_batch)
            )
            found.drift[place] = meter.measure(drift.noise).model_copy(update={"drifted": True})
    if not (found.faults or found.obstacles):
        requests = sum(not call.rows for call, _ in calls)
        _require_evidence(measured, requests, found, replay.depends_on_input)
    if random := [name for name in pairs if is_among(name, settings.random)]:
        found.lacks.append(f"Not for the values of {', '.join(random)}, declared random, in")
    return found


def _find_gaps(
    old: Recording,
    new: Recording,
    before: Mapping[str, Call],
    after: Mapping[str, Call],
    found: Comparison,
) -> None:
    if not new.samples:
        found.lacks.append("Generated inputs only, which may reach less than samples would, in")
    has_batches = any(call.rows and key in after for key, call in before.items())
    if min(old.max_batch, new.max_batch) > 1 and not has_batches:
        side = "candidate" if old.batches else "baseline"
        found.lacks.append(f"Not for batches, of which the {side} has recorded none, in")
    if any(old.noise.values()) and not old.means:
        found.lacks.append("Single answers, since the baseline has no means over its noise, in")


def _enter_replay(replay: Replay, old: Recording, new: Recording, found: Comparison) -> None:
    if replay.only_new.count:
        found.obstacles.append(
            f"The baseline never saw {replay.only_new}. Record it again with these samples."
        )
    if new.narrowed:
        found.lacks.append("Only the samples that --servecheck-request names, in")
    elif replay.only_old.count:
        found.obstacles.append(
            f"The candidate was not sent {replay.only_old}, which the baseline was. Give it the "
            "same samples, or record the baseline again."
        )
    if replay.refused_by_both:
        found.lacks.append("Not for the samples that both sides refuse, in")
    if any(old.noise.values()) and replay.changes.compared > len(old.samples):
        found.lacks.append("Single answers to most samples, so within their noise, in")
    if found.by_request and found.by_request.changed:
        found.faults[next(iter(found.faults), _DRIFT)].append(found.by_request.sentence())


def _measure(meter: DriftMeter, old: Recording, new: Recording, found: Comparison) -> bool:
    """False where the output cannot be compared."""
    name, noise = meter.name, old.noise.get(meter.name, 0.0)
    too_noisy = f"On the baseline, {name} varies too much between repeats."
    if name in old.unsteady:
        found.obstacles.append(too_noisy)
        return False
    try:
        drift = meter.measure(noise)
    except CheckFailed as failure:
        found.obstacles.append(failure.observed)
        return False
    if name in new.unsteady or has_grown(meter.pairs, meter.rounding):
        found.faults[_DRIFT].append(f"{name} varies between repeats far more than it did.")
    elif not drift.drifted and is_too_noisy(meter.pairs, meter.rounding):
        found.obstacles.append(too_noisy)
        return False
    if drift.drifted:
        found.faults[_DRIFT].append(describe_drift(drift))
    found.drift.append(drift)
    return True


def _require_evidence(
    meters: Sequence[DriftMeter], requests: int, found: Comparison, samples_differ: bool
) -> None:
    if not any(pair.has_values for meter in meters for pair in meter.pairs):
        found.obstacles.append("It has no values to compare: its outputs are random, empty or NaN.")
    elif requests == 1:
        found.lacks.append("One request only, in")
    elif not (samples_differ or any(meter.depends_on_input(requests) for meter in meters)):
        found.obstacles.append(
            f"It gave one answer to all {requests} inputs, so they may reach nothing of what it "
            "computes. Give it two samples that it answers differently."
        )


def signature_changes(old: Recording, new: Recording) -> Iterator[str]:
    """Those that can break a client. A new output, or a new optional input, cannot."""
    for side, before, after in (
        ("input", old.declared_inputs, new.declared_inputs),
        ("output", old.declared_outputs, new.declared_outputs),
    ):
        for name, declared in before.items():
            if name not in after:
                yield f"The {side} {name} is gone."
            elif after[name] != declared:
                yield f"The {side} {name} was {declared}, and is {after[name]}."
    was_needed = old.declared_inputs.keys() - {*old.optional_inputs}
    for name in sorted(new.declared_inputs.keys() - {*new.optional_inputs} - was_needed):
        yield f"The input {name} is now required."
    if new.max_batch < old.max_batch:
        yield f"The largest batch was {old.max_batch}, and is {new.max_batch}."


def changed_files(old: Recording, new: Recording) -> str:
    if not (old.files and new.files):
        return ""
    names = old.files.keys() | new.files.keys()
    changed = sorted(name for name in names if old.files.get(name) != new.files.get(name))
    return f"Its files differ from the baseline's: {listed(changed)}." if changed else ""
