"""Which courses of memory are a leak."""

import math
import random

import pytest

from pytest_servecheck.stress import leaks
from pytest_servecheck.stress.leaks import MemoryWatch, find_leaks

MB = 10**6


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(leaks, "_FOLLOW_S", 0)
    monkeypatch.setattr(leaks, "_IDLE_S", 0.001)


def follow(held, *, device="host", room=10**12, when_idle=0, readings=40):
    """`held` gives the bytes after so many requests. Returns the finding, and how many it took."""
    state = {"sent": 0, "idle": 0, "is_idle": False}

    def read():
        state["idle"] += when_idle * state["is_idle"]
        return 100 * MB + int(held(state["sent"])) + state["idle"]

    watch = MemoryWatch({device: read}, 1000, 2**28, room)

    def send(count):
        state["is_idle"] = False
        for ended in (*range(0, count, max(count // readings, 1)), count):
            state["sent"] = watch.requests + ended
            if watch._look(lambda: state["sent"] - watch.requests):
                break
        watch.requests, watch.seconds, state["is_idle"] = state["sent"], state["sent"] / 200, True

    send(400)
    return find_leaks(watch, send)[device], watch.requests


def sawtooth(n):
    return n % 30 * MB


@pytest.mark.parametrize(
    ("held", "rate"),
    [
        (lambda n: 50_000 * n, 50_000),
        (lambda n: 5_000 * n, 5_000),
        (lambda n: 50_000 * n + min(n, 50) * 20 * MB, 50_000),
        (lambda n: 50_000 * n // (2 * MB) * 2 * MB, 50_000),
        (lambda n: 600_000 * n + sawtooth(n), 600_000),
    ],
    ids=["plain", "small", "after a warm-up", "in blocks", "under garbage"],
)
@pytest.mark.parametrize("device", ["host", "gpu"])
def test_a_leak_is_found_with_its_size(held, rate, device):
    found, _ = follow(held, device=device)

    assert (found.state, found.growth.rate) == ("leaks", pytest.approx(rate, rel=0.25))


@pytest.mark.parametrize(
    "held",
    [
        lambda n: 0,
        lambda n: 500 * n,
        lambda n: min(n, 600) * 50_000,
        lambda n: 900 * MB * (1 - math.exp(-n / 150)),
        lambda n: 4000 * MB * (n > 5),
        lambda n: 64 * MB * (n > 300),
        sawtooth,
    ],
    ids=["flat", "allowed", "ring buffer", "arena", "large start", "one late step", "garbage"],
)
def test_what_levels_off_is_no_leak(held):
    assert follow(held)[0].state != "leaks"


@pytest.mark.parametrize(("size", "state"), [(0, "level"), (50_000, "leaks")])
def test_a_server_whose_memory_is_seldom_read_gets_the_same_answer(size, state):
    assert follow(lambda n: size * n, readings=1)[0].state == state


def test_a_slow_reading_counts_the_requests_that_ended_meanwhile():
    sent = [0]

    def read():
        sent[0] += 70
        return 600_000 * sent[0]

    watch = MemoryWatch({"host": read}, 1000, 2**28, 10**12)

    watch._look(lambda: sent[0])

    assert watch.points["host"] == [(70, 42 * MB)]


def test_noise_is_no_leak():
    noise = random.Random(1)

    states = {follow(lambda _: noise.gauss(0, 10 * MB))[0].state for _ in range(200)}

    assert "leaks" not in states


def test_a_level_server_gets_no_more_traffic():
    found, sent = follow(lambda n: min(n, 100) * MB)

    assert (found.state, sent) == ("level", 400)


def test_growth_that_goes_on_without_requests_is_not_put_down_to_them():
    assert follow(lambda n: 50_000 * n, when_idle=MB)[0].state == "unclear"


def test_a_large_leak_is_called_before_it_fills_the_machine():
    found, sent = follow(lambda n: 100 * MB * n, room=1500 * MB)

    assert found.state == "leaks"
    assert sent < 30


def test_hours_of_traffic_leave_few_points():
    watch = MemoryWatch({"host": lambda: MB}, 1000, 2**28, 10**12)

    for ended in range(0, 50_000, 10):
        watch._look(ended.__int__)

    assert len(watch.points["host"]) < 900
    assert watch.trace("host").points[-1] == (49_990, MB)
