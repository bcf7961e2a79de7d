"""Sides of a gate, put together from parts, for what no pair of real servers here can show."""

import uuid

import numpy as np

from pytest_servecheck.core.settings import Settings
from pytest_servecheck.gate.sides import Side
from pytest_servecheck.gate.verdict import Gate
from pytest_servecheck.report.answer_log import AnswerLog, LoggedAnswer, request_key
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.records import Result, Selected, TargetRecord
from pytest_servecheck.report.tensor_store import save_calls
from pytest_servecheck.user_models.repeats import Repeats
from pytest_servecheck.user_models.sensitivity import largest_moves


def check(outcome="passed", symptom=None, rule="tensors.a", **fields):
    ran = outcome in ("passed", "known") or symptom is not None
    fields = {"target": "", "case": "", "exercised": ran, **fields}
    return Result(rule=rule, outcome=outcome, symptom=symptom, **fields)


def answers(folder, values, **fields):
    """The result of the model `m`, whose output `y` was `values`."""
    recording = Recording(
        inputs=save_calls([[{"x": np.ones(1)}]], folder),
        outputs=save_calls([[{"y": values}]], folder),
        **{"device": "cpu", **fields},
    )
    return check(rule="model.outputs", case="m", model="m", recording=recording)


def answers_to_each(folder, draws, nudged=(), **fields):
    """As `answers`, for several requests. `draws` has the repeated answers to each.

    `nudged` has the answers to the first request with other last digits.
    """
    repeats = [Repeats([{"y": own[0]}]) for own in draws]
    for each, own in zip(repeats, draws, strict=True):
        for values in own[1:]:
            each.add([{"y": values}])
    recording = Recording(
        inputs=save_calls([[{"x": np.full(1, n)}] for n in range(len(draws))], folder),
        outputs=save_calls([each.first for each in repeats], folder),
        draws=len(draws[0]),
        **{"device": "cpu", "max_batch": 1, **fields},
    )
    if noise := max(each.noise.get("y", 0) for each in repeats):
        recording.noise = {"y": noise}
        recording.means = save_calls([each.means() for each in repeats], folder)
        recording.spreads = save_calls([each.spreads() for each in repeats], folder)
    if moves := largest_moves(first := repeats[0].first[0], ({"y": each} for each in nudged)):
        recording.sensitivity = save_calls([[first, moves]], folder)
    return check(rule="model.outputs", case="m", model="m", recording=recording)


def with_traffic(result, folder, answers):
    """`answers` has the output `y` for each sample, or the status that refused it."""
    log = AnswerLog(folder / uuid.uuid4().hex, is_new=True)
    for n, y in enumerate(answers):
        refusal, responses = (y, []) if isinstance(y, str) else ("", [{"y": y}])
        log.add(LoggedAnswer(request_key({"x": np.full(1, n)}), f"line {n}", refusal, responses))
    result.recording.traffic = log.save(folder)
    log.close()
    return result


def side(spec, folder, results, selected=None, finished=True, **facts):
    facts = {"server": "triton", "version": "2.51.0", "device": "cpu", **facts}
    by_selector = {each.selector: each for each in [check(rule="protocol.live"), *results]}
    target = TargetRecord(spec=spec, runs=spec, **facts)
    return Side(target, by_selector, folder, selected or Selected(), finished)


def conclude(old, new, **settings):
    gate = Gate(old, new.target.spec, new.recordings, Settings.model_validate(settings))
    verdict, results = gate.conclude(new)
    return verdict, results[-1]


def judge(folder, old, new, **settings):
    """The verdict, and the last result, where the sides differ in these results or None."""
    sides = (side(spec, folder, filter(None, [each])) for spec, each in (("a", old), ("b", new)))
    return conclude(*sides, **settings)
