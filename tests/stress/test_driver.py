"""The driver sends what it is asked to, and counts all that comes back."""

import threading
import time
from array import array

import pytest

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.stress_settings import StressSettings
from pytest_servecheck.stress.driver import Demand, Spell, Workload, drive
from pytest_servecheck.stress.figures import bottleneck_of, figures_of, is_behind, missed_limits


def spell_of(latencies, *, rate=None, **fields):
    return Spell(Demand(8, rate=rate), array("d", latencies), **{"seconds": 2, **fields})


def test_all_callers_are_at_work_at_once_and_each_number_is_sent_once():
    together, sent = threading.Barrier(4, timeout=30), []

    def send(number):
        together.wait()
        return number

    spell = drive(Workload(send, lambda n, got: sent.append((n, got))), Demand(4, 0, 12, first=5))

    assert sorted(sent) == [(n, n) for n in range(5, 17)]
    assert (spell.requests, spell.checked, len(spell.latencies)) == (12, 12, 12)


def test_one_wrong_answer_among_many_is_kept_apart_from_errors_and_a_full_queue():
    def send(number):
        if number in (3, 4, 9):
            raise CheckFailed("HTTP 503" if number < 9 else "HTTP 500", "")

    def verify(number, _):
        if number == 777:
            raise CheckFailed("wrong values", "the one")

    workload = Workload(send, verify, lambda error: error.symptom == "HTTP 503")
    spell = drive(workload, Demand(8, requests=1000))

    assert (spell.shed, spell.errors, spell.wrong) == (2, {"HTTP 500": 1}, 1)
    assert (spell.first_wrong.observed, spell.checked) == ("the one", 997)
    assert figures_of(spell).errors == 3


def test_a_hang_ends_the_traffic():
    def send(_):
        raise CheckFailed("hang", "")

    assert drive(Workload(send), Demand(2, seconds=600)).requests <= 2


def test_a_fault_of_our_own_is_raised_and_no_figure_comes_of_it():
    with pytest.raises(ZeroDivisionError):
        drive(Workload(lambda number: 1 / (number - 5)), Demand(3, seconds=600))


def test_the_watch_can_end_it():
    spell = drive(Workload(lambda _: time.sleep(0.001)), Demand(2, 600), lambda ended: ended() > 3)

    assert spell.was_cut


def test_a_stall_counts_against_every_request_that_was_due_meanwhile():
    stalling = Workload(lambda number: time.sleep(0.3 * (number == 0)))

    spell = drive(stalling, Demand(1, requests=20, rate=1000))

    assert min(spell.latencies) > 0.2


def test_requests_do_not_come_faster_than_the_rate():
    spell = drive(Workload(lambda _: None), Demand(8, requests=100, rate=500))

    assert spell.requests == 100
    assert spell.throughput < 700


def test_percentiles_and_throughput():
    figures = figures_of(spell_of([n / 1000 for n in range(101)]))

    assert (figures.p50, figures.p95, figures.p99) == pytest.approx((0.05, 0.095, 0.099))
    assert figures.throughput == 50.5


@pytest.mark.parametrize(
    ("cpu_seconds", "in_server_s", "is_ours"),
    [(0.1, None, False), (1.9, None, True), (0.8, 0.009, False), (0.8, 0.001, True), (0, 0, False)],
)
def test_a_client_that_sets_the_pace_says_so(cpu_seconds, in_server_s, is_ours):
    said = bottleneck_of([spell_of([0.01] * 99, cpu_seconds=cpu_seconds)], in_server_s)

    assert ("client is the bottleneck" in said) == is_ours


@pytest.mark.parametrize(
    ("limits", "shed", "missed"),
    [
        ({"max-p50": "10ms", "max-p95": "0.01s", "min-throughput": 50}, 0, []),
        ({"max-p95": "10ms", "max-p99": "10ms"}, 0, ["p99"]),
        ({"min-throughput": 51}, 0, ["throughput"]),
        ({"max-p50": "1s"}, 5, ["errors"]),
        ({"max-errors": 0.05}, 5, []),
    ],
)
def test_limits(limits, shed, missed):
    figures = figures_of(spell_of([0.01] * 97 + [0.5] * 3, shed=shed))

    assert list(dict(missed_limits(figures, StressSettings.model_validate(limits)))) == missed


def test_a_queue_that_grows_is_told_from_one_that_is_long():
    assert is_behind(spell_of([n / 100 for n in range(100)], rate=50))
    assert not is_behind(spell_of([0.5] * 100, rate=50))
