"""What a gate makes of the checks under load."""

from array import array

import numpy as np
import pytest

from pytest_servecheck.report.page.document import report_page
from pytest_servecheck.report.stress_records import MemoryTrace, SpeedComparison
from pytest_servecheck.stress.driver import Demand, Spell
from pytest_servecheck.stress.figures import figures_of
from tests.gate.recorded import answers, check, conclude, side
from tests.report.building import gate_report, outputs, plain_report

TIMED = SpeedComparison(callers=8, rounds=4, starts=2, side_by_side=True, ratios=[])


def of_m(rule, outcome="passed", symptom=None, **fields):
    return check(outcome, symptom, f"model.{rule}", case="m", model="m", **fields)


def loaded(latency_s):
    spell = Spell(Demand(8), array("d", [latency_s] * 80), seconds=10 * latency_s)
    return of_m("stress", stress=figures_of(spell))


def verdict_of(folder, old, new, alone=(0.01, 0.01), **settings):
    sides = (
        side(spec, folder, [answers(folder, np.ones(2), latency_seconds=seconds), *own])
        for spec, own, seconds in zip("ab", (old, new), alone, strict=True)
    )
    return conclude(*sides, **settings)[0]


def test_a_limit_blocks_though_the_baseline_misses_it_too(tmp_path):
    missed = [of_m("limits", "failed", "past a limit")]

    assert [each.rule for each in verdict_of(tmp_path, missed, missed).blocking] == ["model.limits"]


@pytest.mark.parametrize("rule", ["gate.latency", "model.speed"])
def test_a_slowdown_is_accepted_by_either_name(tmp_path, rule):
    sides = [of_m("speed", "unsupported")], [of_m("speed", "failed", "slower", speed=TIMED)]

    assert not verdict_of(tmp_path, *sides).safe
    assert verdict_of(tmp_path, *sides, accept=[{"rule": rule, "reason": "meant"}]).safe


def test_figures_from_two_moments_block_only_past_the_users_limit(tmp_path):
    sides = [loaded(0.1)], [loaded(0.5)]

    plain, limited = (verdict_of(tmp_path, *sides, max_ratio=r) for r in ({}, {"latency": 4}))

    assert plain.safe
    assert "5.00 times" in plain.warnings[0]
    assert any("not timed in turns" in line for line in plain.holds_for)
    assert [each.rule for each in limited.blocking] == ["gate.latency"]


def test_timing_in_turns_replaces_those_figures(tmp_path):
    old, new = [loaded(0.1)], [loaded(0.5), of_m("speed", speed=TIMED)]

    verdict = verdict_of(tmp_path, old, new, (0.01, 0.09), max_ratio={"latency": 1.1})

    assert (verdict.safe, verdict.warnings) == (True, [])


def test_the_page_plots_latency_and_memory_for_both_sides(tmp_path):
    def results(latency_s, leak):
        trace = MemoryTrace(points=[(n, 10**8 + n * leak) for n in range(100)], leak=leak or None)
        return outputs(tmp_path, "m"), loaded(latency_s), of_m("leak", memory=[trace])

    sides = plain_report("old", *results(0.1, 0)), plain_report("new", *results(0.3, 10**6))

    page = report_page(gate_report(tmp_path, *sides))

    assert "Latency: baseline from 100 ms to 100 ms; candidate from 300 ms to 300 ms." in page
    assert "memory: baseline from 100 MB to 100 MB; candidate from 100 MB to 199 MB." in page


def test_a_limit_on_what_was_not_measured_is_not_met(tmp_path):
    assert not verdict_of(tmp_path, [], [], max_ratio={"throughput": 2}).safe
