"""The speed verdict, on a simulated machine whose noise is seeded."""

import random
from array import array
from collections import Counter
from types import SimpleNamespace

import pytest

from pytest_servecheck.core.gate_settings import MaxRatio
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.stress import turns
from pytest_servecheck.stress.driver import Spell
from pytest_servecheck.stress.ratios import Round, estimate
from pytest_servecheck.stress.turns import Terms, compare_speed
from pytest_servecheck.stress.verdicts import assert_no_slower


class Side:
    def __init__(self, machine, *costs):
        """`costs` has the seconds of a request after each start. The last holds from then on."""
        self.machine, self.costs, self.starts = machine, costs, 0

    def workload(self):
        self.starts += self not in self.machine.up
        self.machine.up.add(self)
        self.machine.most_up = max(self.machine.most_up, len(self.machine.up))
        return self.costs[min(self.starts, len(self.costs)) - 1]

    def stop(self):
        self.machine.up.discard(self)


@pytest.fixture
def race(monkeypatch):
    def run(*costs, noise=0.05, drift=0.0, seed=0, together=True, **limits):
        machine = SimpleNamespace(up=set(), most_up=0, now=0.0)
        draw = random.Random(seed)

        def drive(cost, demand):
            cost *= draw.lognormvariate(0, noise) * (1 + drift * machine.now)
            machine.now += cost * demand.requests
            latencies = array("d", [cost * demand.callers] * demand.requests)
            return Spell(demand, latencies, cost * demand.requests)

        monkeypatch.setattr(turns, "drive", drive)
        monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: machine.now))
        old, new = Side(machine, 0.005), Side(machine, *(0.005 * each for each in costs))
        speed = compare_speed(old, new, Terms(8, MaxRatio(**limits), together))
        try:
            end = "warned" if assert_no_slower(speed) else "passed"
        except CheckFailed as failure:
            end = failure.symptom
        return SimpleNamespace(end=end, speed=speed, most_up=machine.most_up, starts=new.starts)

    return run


@pytest.mark.parametrize(
    ("slowdown", "limits", "end"),
    [
        (1, {}, "passed"),
        (0.3, {}, "passed"),
        (1.3, {}, "passed"),
        (1.8, {}, "slower"),
        (1.8, {"latency": 2.5}, "passed"),
        (1.8, {"latency": 2.5, "throughput": 1.2}, "slower"),
        (1, {"latency": 1.1}, "passed"),
        (1.2, {"latency": 1.1}, "slower"),
        (1.06, {"latency": 1.02}, "slower"),
    ],
)
def test_the_limit_decides(race, slowdown, limits, end):
    assert Counter(race(slowdown, seed=n, **limits).end for n in range(5)) == {end: 5}


def test_a_machine_that_grows_slower_harms_neither_side(race):
    assert race(1, drift=0.2, latency=1.1).end == "passed"


def test_noise_is_measured_for_longer_and_never_blocks_by_default(race):
    quiet, loud = race(1), [race(1, noise=0.6, seed=n) for n in range(20)]

    assert min(each.speed.rounds for each in loud) > quiet.speed.rounds
    assert {each.end for each in loud} <= {"passed", "warned"}


def test_an_open_question_warns_by_default_and_fails_a_limit_of_the_users(race):
    assert race(1.5, noise=0.3).end == "warned"
    assert race(1.5, noise=0.3, latency=1.5).end == "undecided"


@pytest.mark.parametrize(
    ("costs", "limits", "end"),
    [
        ((2, 1), {}, "passed"),
        ((2, 2, 1), {}, "passed"),
        ((1, 2), {}, "slower"),
        ((1, 1.7, 1), {"latency": 1.1}, "passed"),
        ((0.7, 1.2), {"latency": 1.1}, "slower"),
        ((1.2, 0.7, 1.2), {"latency": 1.1}, "slower"),
    ],
)
def test_a_start_that_is_unlike_the_others_decides_nothing(race, costs, limits, end):
    assert race(*costs, noise=0.01, **limits).end == end


def test_sides_that_cannot_be_up_at_once_never_are(race):
    seen = race(2, together=False)

    assert (seen.end, seen.most_up) == ("slower", 1)
    assert seen.starts >= seen.speed.rounds / 2


@pytest.mark.parametrize("starts", [2, 4, 15])
def test_the_interval_holds_the_true_ratio_99_times_in_100(starts):
    draw = random.Random(starts)

    def pair(cost):
        return cost * draw.lognormvariate(0, 0.2), cost * draw.lognormvariate(0, 0.2)

    def start():
        cost = 1.2 * draw.lognormvariate(0, 0.05)
        return [Round(pair(1), pair(cost)) for _ in range(2)]

    seen = [estimate([start() for _ in range(starts)]) for _ in range(400)]

    assert sum(not each.low <= 1.2 <= each.high for each in seen) <= 6


def test_rounds_that_agree_by_luck_are_as_unsure_as_the_baseline_is_of_itself():
    seen = estimate([[Round((1, 4), (4, 4))] * 2] * 2)

    assert seen.low < 1 < seen.ratio == pytest.approx(2)
