"""Sketch what each step of an ensemble gives, so that a gate can name the first that differs.

The tensors between steps can be far larger than the answer. A sum under random signs keeps what is
needed of them: two tensors' sums differ by about the norm of their difference.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import FLOATS, Array, Tensors, datatype_of
from pytest_servecheck.report.gate_records import Sketch, StepTrace
from pytest_servecheck.user_models.calls import Caller
from pytest_servecheck.user_models.inputs import digest
from pytest_servecheck.user_models.steps import walk

_MOST_REQUESTS, _MOST_SECONDS = 80, 3.0
_PATTERNS, _HASH_LENGTH = 4, 12


def trace_steps(caller: Caller, requests: Iterable[Tensors]) -> list[StepTrace]:
    """Empty for a model that has no steps."""
    traces: dict[tuple[str, int], StepTrace] = {}
    began = time.monotonic()
    # The ensemble has answered these, so a step that cannot be called alone is no fault.
    with suppress(CheckFailed, NotRun, Unsupported):
        for number, request in enumerate(islice(requests, _MOST_REQUESTS)):
            key = digest(request)[:_HASH_LENGTH]
            for step, inputs, outputs in _visit(caller, request):
                trace = traces.setdefault(step, StepTrace(model=step[0]))
                trace.inputs[key], trace.outputs[key] = inputs, outputs
            for step, _, again in _visit(caller, request) if number < 2 else ():
                _enter_noise(traces.setdefault(step, StepTrace(model=step[0])), key, again)
            if time.monotonic() - began > _MOST_SECONDS:
                break
    return list(traces.values())


def distance(old: Sketch, new: Sketch) -> float:
    """As a share of their norm. It is 1 for a difference that has no size."""
    if old[:2] == new[:2]:
        return 0.0
    if old[0] != new[0] or not len(old[2]) == len(new[2]) == 1 + _PATTERNS:
        return 1.0
    gap = float(np.sqrt(np.mean(np.subtract(old[2][1:], new[2][1:]) ** 2)))
    norm = max(old[2][0], new[2][0])
    return min(max(gap, abs(old[2][0] - new[2][0])) / norm, 1.0) if norm > 0 else 0.0


def sketch(array: Array) -> Sketch:
    form, sums = f"{datatype_of(array)} {list(array.shape)}", []
    if datatype_of(array) in FLOATS:
        values = array.astype(np.float64).ravel()
        # Past this a square would overflow. A mask's -inf is as much part of the form as a NaN.
        is_plain = np.abs(values) < 1e100
        if not is_plain.all():
            odd = {
                "at": np.flatnonzero(~is_plain),
                "sign": np.nan_to_num(np.sign(values))[~is_plain],
            }
            form += f" {digest(odd)[:_HASH_LENGTH]}"
        values[~is_plain] = 0
        # NumPy keeps this generator's stream the same in every release.
        signs = np.random.RandomState(0).randint(0, 2**_PATTERNS, values.size, dtype=np.uint8)
        sums = [float(np.linalg.norm(values))]
        sums += [float(np.where(signs >> n & 1, values, -values).sum()) for n in range(_PATTERNS)]
    return form, digest({"": array})[:_HASH_LENGTH], sums


def _visit(
    caller: Caller, request: Tensors
) -> Iterator[tuple[tuple[str, int], str, dict[str, Sketch]]]:
    """An ensemble may use one model in several steps, so each has a count beside its name."""
    seen: Counter[str] = Counter()
    for visit in walk(caller, request):
        if visit.answer:
            seen[visit.step.model] += 1
            given = visit.answer.responses[0]
            outputs = {name: sketch(given[name]) for name in visit.step.outputs if name in given}
            step = (visit.step.model, seen[visit.step.model])
            yield step, digest(visit.inputs)[:_HASH_LENGTH], outputs


def _enter_noise(trace: StepTrace, key: str, again: dict[str, Sketch]) -> None:
    for name, first in trace.outputs.get(key, {}).items():
        if name in again and (size := distance(first, again[name])):
            trace.noise[name] = max(size, trace.noise.get(name, 0.0))
