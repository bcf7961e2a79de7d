"""Record what a text model answers, and how far its own answers lie apart, for a gate."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from pytest_servecheck.core.files import digests
from pytest_servecheck.core.waiting import together
from pytest_servecheck.protocols.messages import Refused
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.text_log import Exchange, read_exchanges, save_exchanges
from pytest_servecheck.user_models.recorder import Recorder
from pytest_servecheck.user_models.text.measures import distance
from pytest_servecheck.user_models.text.probes import probes
from pytest_servecheck.user_models.text.run import TextRun

AT_ONCE = 4
# So many requests are repeated to measure noise. The others are sent once.
_REPEATED = 48


def describe(run: TextRun) -> Recording:
    __tracebackhide__ = True
    server, model = run.serve().server, run.model
    is_local = server.target.how != "url"
    # A model of the user's may not fit on the GPU that the zoo's did.
    is_on_gpu = server.device == "gpu" and server.kind.survey(server.try_load, server.log).on_gpu
    return Recording(
        task=run.task,
        device=("gpu" if is_on_gpu else "cpu") if is_local else server.device,
        files=digests(model.files) if model.folder and is_local else {},
        facts=dict(model.stored.facts) if model.stored and is_local else {},
        narrowed=any(each.chosen for each in run.settings.samples),
        private=run.settings.private,
        load_seconds=run.load_seconds,
    )


def record(run: TextRun, recorder: Recorder, recording: Recording) -> None:
    """A candidate gets the baseline's own requests, which a later servecheck may no longer make."""
    __tracebackhide__ = True
    old = recorder.handed_to(run.target.spec, run.model.name)
    has_requests = old and old.inputs and old.task == run.task
    ours = (
        read_exchanges(recorder.folder / str(old.inputs))
        if old and has_requests
        else probes(run.task)
    )
    recording.inputs = save_exchanges(own := list(ours), recorder.folder)
    requests, seconds = chain(own, run.samples_to_send()), list[float]()
    first = with_noise(run, list(islice(requests, _REPEATED)), seconds)
    later = (ask_or_note_refusal(run, each) for each in requests)
    recording.outputs = save_exchanges(chain(first, later), recorder.folder)
    if len(seconds) > 1:
        low, recording.latency_seconds, high = statistics.quantiles(seconds)
        recording.latency_spread = high - low
    recording.memory_bytes = run.serve().server.launcher.memory()
    if run.target.is_baseline:
        recorder.hand_on(run.model.name, recording)


def with_noise(run: TextRun, requests: list[Exchange], seconds: list[float]) -> list[Exchange]:
    """Each is answered alone, again from the cache, and among others. `seconds` gets the first."""
    __tracebackhide__ = True
    answers, pause_s = [], run.serve().server.endpoints["http"].pace_s
    for request in requests:
        began = time.perf_counter()
        answers.append(answer := ask_or_note_refusal(run, request))
        if not answer.refusal:
            seconds.append(max(time.perf_counter() - began - pause_s, 0))
            _note_repeat(answer, run.ask(request))
    answered = [each for each in answers if not each.refusal]
    for answer, again in zip(answered, ask_together(run, answered), strict=True):
        _note_repeat(answer, again)
    return answers


def ask_together(run: TextRun, requests: Iterable[Exchange]) -> Iterator[Exchange]:
    waiting = iter(requests)
    while group := list(islice(waiting, AT_ONCE)):
        yield from together(lambda number: run.ask(group[number]), len(group))


def ask_or_note_refusal(run: TextRun, request: Exchange) -> Exchange:
    """A log of production has requests that are rightly refused. The gate compares that too."""
    __tracebackhide__ = True
    try:
        return run.ask(request)
    except Refused as refusal:
        if not request.is_sample:
            raise
        return request.model_copy(update={"refusal": refusal.symptom})


def _note_repeat(answer: Exchange, again: Exchange) -> None:
    answer.was_repeated = True
    answer.noise = max(answer.noise, distance(answer, again))
    answer.is_steady &= again.answer == answer.answer
