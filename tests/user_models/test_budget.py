import pytest

from pytest_servecheck.core.outcome import OutOfTime
from pytest_servecheck.harness.suite import all_rules
from pytest_servecheck.user_models import budget
from pytest_servecheck.user_models.budget import REQUESTS, Budget
from tests.user_models.writing import check_models, model, outcomes_of, write_project


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def send(monkeypatch):
    monkeypatch.setattr(budget, "time", clock := Clock())

    def send(own, seconds, count=1):
        for _ in range(count):
            with own.request():
                clock.now += seconds

    return send


def cut_checks(send, seconds, order):
    own, cut = Budget("m", 300), []
    own.begin("model.answers", order)
    send(own, seconds)
    for place, rule in enumerate(order):
        own.begin(rule, order[place + 1 :])
        try:
            send(own, seconds, REQUESTS[rule])
        except OutOfTime:
            cut.append(rule)
    return cut


def test_the_checks_that_tell_most_get_the_time_whenever_their_turn_is(send):
    cut = cut_checks(send, 7, list(reversed(REQUESTS)))

    assert {"model.leak", "model.concurrent", "model.edge-inputs"} <= set(cut)
    assert not {"model.outputs", "model.batch-rows", "model.repeatable"} & set(cut)
    assert 7 * sum(count for rule, count in REQUESTS.items() if rule not in cut) <= 300


def test_a_model_of_a_second_a_request_loses_nothing_and_a_lone_check_gets_all(send):
    assert cut_checks(send, 1, list(REQUESTS)) == []
    assert cut_checks(send, 7, ["model.concurrent"]) == []


def test_one_stall_does_not_count_as_the_models_speed_and_samples_cost_nothing(send):
    own = Budget("m", 300)
    send(own, 0.01)
    send(own, 29)
    own.begin("model.leak", REQUESTS)
    with own.sparing(is_counted=False):
        send(own, 10, 1000)

    send(own, 0.01, 100)

    assert own.cut is None


def test_each_rule_is_either_ranked_or_never_cut():
    rules = {each.id for each in all_rules() if each.area == "model"}
    never = ("files", "loads", "answers", "as-declared", "no-nan", "expected", "reference")

    assert rules - REQUESTS.keys() == {f"model.{each}" for each in (*never, "limits", "together")}
    assert REQUESTS.keys() <= rules


def test_a_slow_model_gets_every_sample_and_its_gate_is_not_safe(tmp_path):
    slow = model('time.sleep(0.02)\nreturn {"y": 2 * x}')
    settings = '[tool.servecheck.models.m]\nsamples = "log.jsonl"\ntime-budget = 0.2'
    log = "".join(f'{{"x": [{n}, 1, 2, 3]}}\n' for n in range(1, 61))
    write_project(tmp_path, {"m": slow}, settings, {"log.jsonl": log})

    rules = [f"--servecheck-rule=model.{each}" for each in ("answers", "outputs", "edge-inputs")]

    alone = check_models(tmp_path, *rules, report="baseline")
    gated = check_models(tmp_path, *rules, "--servecheck-baseline=baseline")

    assert (alone.exit_code, gated.exit_code) == (0, 1), gated
    assert alone.result("model.answers:m")["requests"]["samples"] == 60
    cut = {each["rule"] for each in gated.results if each.get("cut")}
    assert cut == {"model.outputs", "model.edge-inputs"}
    assert outcomes_of(alone, "m")["edge-inputs"] == "not-run"
    [verdict] = gated.report["verdicts"]
    assert (verdict["safe"], verdict["models_compared"]) == (False, 0)
    assert {each["rule"] for each in verdict["blocking"]} == cut
    assert all("'time-budget'" in each["text"] for each in verdict["blocking"])
