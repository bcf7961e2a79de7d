"""Hold one model's two recordings against each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import Array, datatype_of
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate.drift import Pair, describe_drift, is_too_noisy, measure_drift
from pytest_servecheck.report.gate_records import Drift, Recording
from pytest_servecheck.report.tensor_store import Calls, load_calls
from pytest_servecheck.user_models.trial import is_among

SYMPTOMS = _SIGNATURE, _FORM, _DRIFT = "changed signature", "changed output", "drift"


@dataclass
class Comparison:
    # Sentences, by symptom.
    faults: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Why values were not compared. Any of these keeps the model from counting as compared.
    obstacles: list[str] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)


def compare_recordings(
    old: Recording, new: Recording, folders: tuple[Path, Path], settings: ModelSettings
) -> Comparison:
    """Both are whole. `folders` hold their files."""
    assert old.outputs
    assert new.outputs
    found = Comparison()
    if changes := list(signature_changes(old, new)):
        found.faults[_SIGNATURE] = changes
    if old.inputs != new.inputs:
        found.obstacles.append(
            "Its outputs came from different inputs. Gate the candidate with "
            "--servecheck-baseline, which sends it the baseline's."
        )
        return found
    calls = load_calls(folders[0] / old.outputs), load_calls(folders[1] / new.outputs)
    device = "cpu" if old.device == new.device == "cpu" else "gpu"
    has_values = False
    for name, pairs in _pair_outputs(*calls, old.unsteady, found).items():
        noise = old.noise.get(name, 0.0)
        if is_among(name, settings.random):
            continue
        if name in old.unsteady or is_too_noisy(pairs, noise):
            found.obstacles.append(f"On the baseline, {name} varies too much between repeats.")
            continue
        has_values |= any(each.has_values for each in pairs)
        try:
            found.drift.append(measure_drift(name, pairs, noise, settings, device))
        except CheckFailed as failure:
            found.obstacles.append(failure.observed)
    if drifted := [describe_drift(each) for each in found.drift if each.drifted]:
        found.faults[_DRIFT] = drifted
    if not (has_values or found.faults or found.obstacles):
        found.obstacles.append("It has no values to compare: its outputs are random, empty or NaN.")
    return found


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


def _pair_outputs(
    old: Calls, new: Calls, unsteady: list[str], found: Comparison
) -> dict[str, list[Pair]]:
    """By output. One whose form changed is a fault, and gets no pairs."""
    pairs: defaultdict[str, list[Pair]] = defaultdict(list)
    misshapen: dict[str, str] = {}
    # Of all requests, since a model that streams may have given no response to one of them.
    names = dict.fromkeys(name for call in old for response in call for name in response)
    for request, (before, after) in enumerate(zip(old, new, strict=True), start=1):
        for name in names:
            was, now = ([each[name] for each in side if name in each] for side in (before, after))
            pairs.setdefault(name, [])
            if list(map(_form, was)) == list(map(_form, now)):
                pairs[name] += [Pair(request, *both) for both in zip(was, now, strict=True)]
            elif name not in unsteady or (was and (not now or was[0].dtype != now[0].dtype)):
                misshapen.setdefault(name, f"{name} was {_forms(was)}, and is {_forms(now)}.")
    # A changed declaration has said so already.
    if misshapen and not found.faults:
        found.faults[_FORM] = list(misshapen.values())
    return {name: each for name, each in pairs.items() if name not in misshapen}


def _form(array: Array) -> str:
    return f"{datatype_of(array)} {list(array.shape)}"


def _forms(arrays: list[Array]) -> str:
    forms = " or ".join(dict.fromkeys(map(_form, arrays))) or "missing"
    return f"{len(arrays)} responses of {forms}" if len(arrays) > 1 else forms
