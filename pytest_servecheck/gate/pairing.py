"""Pair the two sides' answers by their requests, output by output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.tensors import FLOATS, Array, Tensors, datatype_of
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.tensor_store import load_calls, load_requests
from pytest_servecheck.user_models.inputs import digest


@dataclass(frozen=True)
class Call:
    """A saved request or batch, with an entry for each of its responses."""

    label: str
    # The user's name for it, if it is a sample.
    sample: str
    # The number of requests that it was stacked from, if it is a batch.
    rows: int
    responses: Sequence[Tensors]
    # Of the outputs that have noise.
    means: Sequence[Tensors]
    spreads: Sequence[Tensors]


@dataclass(frozen=True)
class Spread:
    """The standard deviation of each value, over so many answers."""

    values: Array
    draws: int


@dataclass(frozen=True)
class Pair:
    """One output of one response, of one datatype and shape on both sides."""

    call: Call
    # Where the baseline has noise, both are means.
    old: Array
    new: Array
    # None where repeats do not differ.
    old_spread: Spread | None = None
    new_spread: Spread | None = None

    @property
    def has_values(self) -> bool:
        """NaN equals NaN here, whatever each side computed on the way to it."""
        is_float = datatype_of(self.old) in FLOATS
        return bool(np.isfinite(self.old).any() if is_float else self.old.size)


def read_calls(recording: Recording, folder: Path) -> dict[str, Call]:
    """By what was sent."""
    assert recording.outputs
    requests, batches = list(map(digest, load_requests(recording, folder))), recording.batches or []
    keys = requests + [" ".join(requests[row] for row in batch) for batch in batches]
    samples = {place: name for name, place in recording.samples.items()}
    answers = load_calls(folder / recording.outputs)
    means, spreads = (
        load_calls(folder / file) if file else [[{}] * len(each) for each in answers]
        for file in (recording.means, recording.spreads)
    )
    counts = [[len(each) for each in calls] for calls in (answers, means, spreads)]
    if len(answers) != len(keys) or counts != counts[:1] * 3:
        raise BadInput(f"{folder / recording.outputs} does not answer the requests of its report.")
    calls = {}
    for place, key in enumerate(keys):
        rows = len(batches[place - len(requests)]) if place >= len(requests) else 0
        sample = samples.get(place, "")
        label = f"a batch of {rows}" if rows else sample or f"request {place + 1}"
        calls[key] = Call(label, sample, rows, answers[place], means[place], spreads[place])
    return calls


def read_sensitivity(recording: Recording, folder: Path) -> dict[str, tuple[Array, Array]]:
    """By output: its values in one response, and how far nudges of the input moved each."""
    if not recording.sensitivity:
        return {}
    try:
        [[values, moves]] = load_calls(folder / recording.sensitivity)
        return {name: (values[name], moves[name].reshape(values[name].shape)) for name in moves}
    except (KeyError, ValueError):
        raise BadInput(f"{folder / recording.sensitivity} does not fit its report.") from None


def pair_outputs(
    calls: Sequence[tuple[Call, Call]], old: Recording, new: Recording
) -> tuple[dict[str, list[Pair]], list[str]]:
    """By output. One whose form changed gets no pairs, but a sentence."""
    # Of all requests, since a model that streams may have given no response to one of them.
    names = (name for before, _ in calls for response in before.responses for name in response)
    pairs: dict[str, list[Pair]] = {name: [] for name in sorted(names)}
    misshapen: dict[str, str] = {}
    for before, after in calls:
        for name in pairs:
            places = [[n for n, r in enumerate(c.responses) if name in r] for c in (before, after)]
            was, now = ([r[name] for r in c.responses if name in r] for c in (before, after))
            if list(map(_form, was)) == list(map(_form, now)):
                pairs[name] += [
                    _pair(name, (before, ours, old), (after, theirs, new))
                    for ours, theirs in zip(*places, strict=True)
                ]
            elif name not in old.unsteady or (was and (not now or was[0].dtype != now[0].dtype)):
                where = f" in {before.label}" if before.rows else ""
                misshapen.setdefault(
                    name, f"{name} was {_forms(was)}{where}, and is {_forms(now)}."
                )
    kept = {name: each for name, each in pairs.items() if name not in misshapen}
    return kept, list(misshapen.values())


def _pair(name: str, old: tuple[Call, int, Recording], new: tuple[Call, int, Recording]) -> Pair:
    firsts = [call.responses[place][name] for call, place, _ in (old, new)]
    means = [call.means[place].get(name) for call, place, _ in (old, new)]
    old_spread, new_spread = (
        Spread(call.spreads[place][name], recording.draws) if name in call.spreads[place] else None
        for call, place, recording in (old, new)
    )
    if not (noise := old[2].noise.get(name)):
        return Pair(old[0], firsts[0], firsts[1], None, new_spread)
    if not old[2].means:
        # Only its largest difference is known. The candidate's noise shows which values have it.
        sizes = np.minimum(new_spread.values, noise) if new_spread else noise / 2
        old_spread = Spread(np.broadcast_to(sizes, firsts[0].shape), 1)
    if new[2].noise.get(name) and not new[2].means and old_spread:
        new_spread = Spread(old_spread.values, 1)
    before, after = (
        first if mean is None else mean for first, mean in zip(firsts, means, strict=True)
    )
    return Pair(old[0], before, after, old_spread, new_spread)


def _form(array: Array) -> str:
    return f"{datatype_of(array)} {list(array.shape)}"


def _forms(arrays: list[Array]) -> str:
    forms = " or ".join(dict.fromkeys(map(_form, arrays))) or "missing"
    return f"{len(arrays)} responses of {forms}" if len(arrays) > 1 else forms
