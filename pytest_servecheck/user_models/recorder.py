"""Record what a model answers and what it costs, for a gate to compare."""

from __future__ import annotations

import hashlib
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_servecheck.core.files import digests, write_atomically
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.tensor_store import save_calls
from pytest_servecheck.user_models.labels import read_labels
from pytest_servecheck.user_models.model_run import ModelRun, is_among
from pytest_servecheck.user_models.repeats import Repeats
from pytest_servecheck.user_models.saved_requests import SavedRequests, choose_requests
from pytest_servecheck.user_models.traffic import Traffic

# Each request is repeated at least this often, and a quick one until there are enough timings.
_LEAST_REPEATS, _TIMINGS, _TIMING_S = 3, 20, 2.0
# A model that has shown no noise in this time is not asked for the rest of its repeats.
_STEADY_S = 5.0
# A model with noise answers each request this often, if that takes no longer than the limit.
_NOISY_DRAWS = 32
_ROUNDING_NOISE_S, _LOUDER_NOISE_S = 2.0, 120.0


@dataclass(frozen=True)
class Recorder:
    """The files of one run, which its workers share."""

    folder: Path
    # False where no gate or report would read the files, so that none is written.
    keeps: bool = True

    def hand_on(self, case: str, recording: Recording, candidate: str = "") -> None:
        """Have the target `candidate`, or every other one, send these requests to that model."""
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._handed(case, candidate), recording.model_dump_json())

    def describe(self, run: ModelRun) -> Recording:
        signature, model = run.signature, run.model

        def declared(specs: Sequence[TensorSpec]) -> dict[str, str]:
            return {s.name: f"{s.datatype} {list(signature.full_shape(s, -1))}" for s in specs}

        version = run.version or run.answer.version or model.newest
        return Recording(
            declared_inputs=declared(signature.inputs),
            declared_outputs=declared(signature.outputs),
            optional_inputs=[spec.name for spec in signature.inputs if spec.optional],
            max_batch=signature.max_batch,
            device=run.signature.device or run.server.device,
            files=digests(model.files) if model.folder and self.keeps else {},
            version=version,
            default_version=model.newest if run.version else version,
            narrowed=any(each.chosen for each in run.settings.samples),
            private=run.settings.private,
            labels=read_labels(signature, run.host.group(model)),
            load_seconds=run.host.load_seconds.get(model.name),
            load_was_shared=model.name in run.host.loaded_beside_others,
        )

    def record(self, run: ModelRun, traffic: Traffic, recording: Recording) -> None:
        """Send the saved requests and batches, and fill `recording` in."""
        __tracebackhide__ = True
        saved = choose_requests(run, self._of_baseline(run), self.folder)
        repeats, seconds = _repeat(run, saved)
        if not self.keeps:
            return
        for each in repeats:
            for name, size in each.noise.items():
                recording.noise[name] = max(recording.noise.get(name, 0.0), size)
        recording.unsteady = sorted({name for each in repeats for name in each.unsteady})
        low, recording.latency_seconds, high = statistics.quantiles(seconds)
        recording.latency_spread = high - low
        recording.memory_bytes = run.server.launcher.memory()
        recording.samples, recording.batches = saved.samples, saved.batches
        recording.draws = min(each.draws for each in repeats)
        if recording.noise:
            recording.means = save_calls([each.means() for each in repeats], self.folder)
            recording.spreads = save_calls([each.spreads() for each in repeats], self.folder)
        if run.moves:
            first = {name: run.answer.responses[0][name] for name in run.moves}
            recording.sensitivity = save_calls([[first, run.moves]], self.folder)
        recording.traffic = traffic.log.save(self.folder) if traffic.count else None
        requests = [[answer.inputs] for answer in saved.requests]
        recording.inputs = save_calls(requests, self.folder)
        recording.outputs = save_calls([each.first for each in repeats], self.folder)
        if run.server.target.is_baseline:
            self.hand_on(run.model.label(run.version), recording)

    def handed_to(self, spec: str, *cases: str) -> Recording | None:
        """The baseline's recording of the first of these cases that it has."""
        for case in cases:
            for candidate in (spec, ""):
                if (file := self._handed(case, candidate)).exists():
                    return Recording.model_validate_json(file.read_bytes())
        return None

    def _of_baseline(self, run: ModelRun) -> Recording | None:
        """A version that the baseline lacks gets the requests of the baseline's default."""
        old = self.handed_to(run.server.target.spec, run.model.label(run.version), run.model.name)
        return None if old and old.task else old

    def _handed(self, case: str, candidate: str) -> Path:
        return self.folder / f"{hashlib.sha256(ascii((case, candidate)).encode()).hexdigest()}.json"


def _repeat(run: ModelRun, saved: SavedRequests) -> tuple[list[Repeats], list[float]]:
    """For the requests and then the batches, with how long each repeat of a request took."""
    __tracebackhide__ = True
    caller, pause_s = replace(run.caller, describes=False), run.server.endpoints["http"].pace_s
    answers, count = [*saved.requests, *saved.batch_answers], len(saved.requests)
    repeats = [Repeats(each.responses) for each in answers]
    # A batch comes early, since it may have noise that a row alone has not.
    order = sorted(range(len(answers)), key=lambda place: place not in (0, 1, count))
    seconds: list[float] = []
    began, is_steady = time.monotonic(), True
    while _needs_more(run, repeats, seconds, time.monotonic() - began):
        for place in order:
            inputs, each, sent = answers[place].inputs, repeats[place], time.perf_counter()
            if place < count:
                again = caller(inputs)
                seconds.append(max(time.perf_counter() - sent - pause_s, 0))
            else:
                again = run.call_rows(inputs, len(saved.batches[place - count]))
            each.add(again.responses)
            is_steady = is_steady and not (each.noise or each.unsteady)
            if (
                is_steady
                and len(seconds) >= _LEAST_REPEATS
                and time.monotonic() - began > _STEADY_S
            ):
                return repeats, seconds
    return repeats, seconds


def _needs_more(
    run: ModelRun, repeats: Sequence[Repeats], seconds: Sequence[float], spent_s: float
) -> bool:
    draws = repeats[0].draws
    if draws <= _LEAST_REPEATS or (len(seconds) < _TIMINGS and sum(seconds) < _TIMING_S):
        return True
    noisy = {name for each in repeats for name in each.noise}
    noisy = {name for name in noisy if not is_among(name, run.settings.random)}
    if not noisy or draws >= _NOISY_DRAWS:
        return False
    return spent_s < _ROUNDING_NOISE_S or (
        spent_s < _LOUDER_NOISE_S and not noisy.isdisjoint(run.unsteady)
    )
