"""The requests that a model gets under load, each with the answer that it gets alone."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.protocols.messages import is_shed
from pytest_servecheck.stress.driver import Workload
from pytest_servecheck.user_models.calls import Answer, Refusal
from pytest_servecheck.user_models.inputs import size_of
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.traffic import Traffic

_MOST_SAMPLES, _MOST_BYTES = 256, 2**26
_LEAST_SAMPLES, _ASKING_S = 8, 1.0
_GENERATED = 16


@dataclass(frozen=True)
class StressRequest:
    # Where it comes from, such as a file and a line.
    origin: str
    alone: Answer


def choose_requests(run: ModelRun, traffic: Traffic, names: Sequence[str]) -> list[StressRequest]:
    """The user's samples, and generated inputs where those could not show a swap."""
    chosen = list(_samples(run, traffic))
    if chosen and not (names and not run.tells_apart([each.alone for each in chosen], names)):
        return chosen
    rows = run.rows or [run.answer]
    if (recipe := run.example.recipe) and run.seconds * _GENERATED < _ASKING_S:
        further = islice(run.inputs.generated(recipe, rows[0].inputs), len(rows), _GENERATED)
        rows = [*rows, *run.answers_to_further(further)]
    return [*chosen, *(StressRequest("a generated input", each) for each in rows)]


def workload_of(
    run: ModelRun, inputs: Sequence[Tensors], callers: int, *, is_counted: bool = False
) -> Workload[Answer]:
    """It sends `inputs` round and round, and allows for the wait behind the other callers."""
    caller, extra_s = replace(run.caller, tally=None, describes=False), run.time_for(callers)

    def send(number: int) -> Answer:
        if is_counted:
            run.host.tally.count_requests(run.model.name, 1)
        return caller(inputs[number % len(inputs)], extra_s=extra_s)

    return Workload(send, is_shed=is_shed)


def verify_answer(run: ModelRun, got: Answer, request: StressRequest, names: Sequence[str]) -> None:
    __tracebackhide__ = True
    if _is_identical(got, request.alone, names):
        return
    got = replace(got, exchange=request.alone.exchange)
    try:
        run.assert_same(*run.without_padding(got, request.alone), names, "other")
    except CheckFailed as failure:
        failure.observed = f"For {request.origin}: {failure.observed}"
        raise


def _is_identical(got: Answer, alone: Answer, names: Sequence[str]) -> bool:
    """Most are, and the time that a full comparison takes would be missing from the load."""
    return len(got.responses) == len(alone.responses) and all(
        name in new
        and (new[name].dtype, new[name].shape) == (old[name].dtype, old[name].shape)
        and old[name].dtype != object
        and new[name].tobytes() == old[name].tobytes()
        for new, old in zip(got.responses, alone.responses, strict=True)
        for name in names
        if name in old
    )


def _samples(run: ModelRun, traffic: Traffic) -> Iterator[StressRequest]:
    """From all over the files. Each is sent alone once more, since the server may be a new one."""
    draw = random.Random(0)
    places = draw.sample(range(traffic.count), min(traffic.count, _MOST_SAMPLES))
    ranks = {place: rank for rank, place in enumerate(places)}
    held: dict[int, tuple[str, Tensors]] = {}
    size = 0
    for place, each in enumerate(traffic):
        if place in ranks and each.answer.responses:
            held[ranks[place]] = each.logged.origin, each.example.inputs
            size += size_of(each.example.inputs)
            while len(held) > 2 and size > _MOST_BYTES:
                size -= size_of(held.pop(max(held))[1])
    began, answered = time.monotonic(), 0
    for count, (_, (origin, inputs)) in enumerate(sorted(held.items())):
        is_late = count >= _LEAST_SAMPLES and time.monotonic() - began > _ASKING_S
        if is_late or (count >= 2 and answered > _MOST_BYTES):
            return
        try:
            answer = run.call_further(inputs)
        except Refusal:
            continue
        answered += sum(map(size_of, answer.responses))
        yield StressRequest(origin, answer)
