"""Record what a model answers and what it costs, for a gate to compare."""

from __future__ import annotations

import hashlib
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pytest_servecheck.core.compare import EXACT, mismatches
from pytest_servecheck.core.files import Files, walk, write_atomically
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.tensors import FLOATS, Tensors, TensorSpec, datatype_of
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.tensor_store import load_calls, save_calls
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.comparison import measure_noise
from pytest_servecheck.user_models.inputs import digest, size_of
from pytest_servecheck.user_models.trial import Trial

OUTPUTS = "model.outputs"
# Past its samples, or its first request, a model's saved tensors stay within this.
_BUDGET_BYTES = 2**20
# Each request is repeated at least this often, and a quick one until there are enough timings.
_LEAST_REPEATS, _TIMINGS, _TIMING_S = 3, 20, 2.0


class Recorder:
    """The files of one run, which its workers share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def bequeath(self, case: str, inputs: str, heir: str = "") -> None:
        """Have the target `heir`, or every other one, send these inputs to that model."""
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._bequest(case, heir), inputs)

    def describe(self, trial: Trial) -> Recording:
        signature, model = trial.signature, trial.model

        def declared(specs: Sequence[TensorSpec]) -> dict[str, str]:
            return {s.name: f"{s.datatype} {list(signature.full_shape(s, -1))}" for s in specs}

        return Recording(
            declared_inputs=declared(signature.inputs),
            declared_outputs=declared(signature.outputs),
            optional_inputs=[spec.name for spec in signature.inputs if spec.optional],
            max_batch=signature.max_batch,
            device=_device(trial),
            files=_digests(model.files) if model.folder else {},
            load_seconds=trial.stage.load_seconds.get(model.name),
        )

    def record(self, trial: Trial, recording: Recording) -> int:
        """Send the saved requests, and fill `recording` in. Returns how many there are."""
        __tracebackhide__ = True
        target, case = trial.server.target, trial.model.label(trial.version)
        requests = self._inherited(target, case) or _own_requests(trial)
        answers = [trial.call(inputs) for inputs in requests]
        repeats, seconds = _repeat(trial, answers)
        names = {name for each in answers for response in each.responses for name in response}
        recording.noise = measure_noise(repeats, sorted(names))
        recording.unsteady = [name for name in sorted(names) if _has_no_size(name, repeats)]
        low, recording.latency_seconds, high = statistics.quantiles(seconds)
        recording.latency_spread = high - low
        recording.memory_bytes = trial.server.launcher.memory()
        recording.inputs = save_calls([[inputs] for inputs in requests], self.folder)
        recording.outputs = save_calls([each.responses for each in answers], self.folder)
        if target.is_baseline:
            self.bequeath(case, recording.inputs)
        return len(requests)

    def _inherited(self, target: Target, case: str) -> list[Tensors]:
        for heir in (target.spec, ""):
            if (bequest := self._bequest(case, heir)).exists():
                return [call[0] for call in load_calls(self.folder / bequest.read_text())]
        return []

    def _bequest(self, case: str, heir: str) -> Path:
        return self.folder / f"{hashlib.sha256(ascii((case, heir)).encode()).hexdigest()}.bequest"


def _own_requests(trial: Trial) -> list[Tensors]:
    chosen = {digest(answer.inputs): answer for _, answer in trial.answered}
    for row in trial.rows:
        tensors = (
            part for each in (*chosen.values(), row) for part in (each.inputs, *each.responses)
        )
        if sum(map(size_of, tensors)) <= _BUDGET_BYTES:
            chosen.setdefault(digest(row.inputs), row)
    return [answer.inputs for answer in chosen.values()]


def _repeat(
    trial: Trial, firsts: Sequence[Answer]
) -> tuple[list[tuple[Answer, Answer]], list[float]]:
    """Each further answer with the first one, and how long each took."""
    __tracebackhide__ = True
    caller, pause_s = trial.caller, trial.server.endpoints["http"].pace_s
    repeats: list[tuple[Answer, Answer]] = []
    seconds: list[float] = []
    while len(seconds) < _LEAST_REPEATS * len(firsts) or (
        len(seconds) < _TIMINGS and sum(seconds) < _TIMING_S
    ):
        first, began = firsts[len(seconds) % len(firsts)], time.perf_counter()
        again = caller(first.inputs)
        seconds.append(max(time.perf_counter() - began - pause_s, 0))
        # A large answer that is just the first one again need not be held.
        if list(map(digest, again.responses)) != list(map(digest, first.responses)):
            repeats.append((again, first))
    return repeats, seconds


def _has_no_size(name: str, repeats: Sequence[tuple[Answer, Answer]]) -> bool:
    for pair in repeats:
        again, first = ([each[name] for each in one.responses if name in each] for one in pair)
        if [(a.dtype, a.shape) for a in again] != [(a.dtype, a.shape) for a in first]:
            return True
        for one, other in zip(again, first, strict=True):
            differs = mismatches(one, other, EXACT)
            if datatype_of(one) in FLOATS:
                differs = differs & ~(np.isfinite(one) & np.isfinite(other))
            if differs.any():
                return True
    return False


def _device(trial: Trial) -> str:
    server = trial.server
    groups = []
    if server.claims("model-config"):
        with suppress(CheckFailed):
            groups = server.config(trial.model.name, trial.version).get("instance_group", [])
    kinds = {group.get("kind") for group in groups}
    return "gpu" if "KIND_GPU" in kinds else "cpu" if kinds == {"KIND_CPU"} else server.device


def _digests(files: Files) -> dict[str, str]:
    digests = {}
    for name, content in walk(files):
        if content is not None:
            hasher = hashlib.sha256(content if isinstance(content, bytes) else b"")
            if isinstance(content, Path):
                with content.open("rb") as file:
                    while chunk := file.read(2**20):
                        hasher.update(chunk)
            path = name.removeprefix("./").encode(errors="replace").decode()
            digests[path] = hasher.hexdigest()[:16]
    return digests
