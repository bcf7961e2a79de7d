"""The user's model stays right, quick and lean under sustained load."""

from __future__ import annotations

from functools import partial

from pytest_servecheck.conformance.model.support import (
    CONFIGURATION,
    ISSUES,
    judge_answers,
    judge_limits,
    judge_memory,
    judge_speed,
    require_baseline,
    require_distinct,
    require_limits,
    require_own_server,
    require_stress,
)
from pytest_servecheck.conformance.support import TRITON_DOCS, rule
from pytest_servecheck.core.text import counted
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.report.records import LEAK, LIMITS, SPEED, STRESS
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.tensor_stress import TimedTensors

_OPTIMIZATION = f"{TRITON_DOCS}/user_guide/optimization.md"


@rule(STRESS, source=f"{CONFIGURATION}#instance-groups", risk="stress")
def test_answers_hold_under_load(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Under sustained load, each request is answered, and as it is alone."""
    require_stress(model)
    stress = runs.stress(runs.of(model, version))

    figures = judge_answers(stress, check)

    check.notes += stress.notes
    if stress.uncompared:
        raise stress.uncompared
    require_distinct(stress.run, [each.alone for each in stress.requests], stress.names)
    check.notes.append(f"{counted(figures.checked, 'answer')} agree with the one given alone.")


@rule(LIMITS, source=_OPTIMIZATION, risk="stress")
def test_limits_hold_under_load(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Under that load, latency, throughput and errors stay within the limits that you set."""
    require_limits(model)

    judge_limits(runs.stress(runs.of(model, version), is_final=True), check)


@rule(LEAK, source=f"{ISSUES}/3954; {ISSUES}/6038", risk="stress")
def test_memory_levels_off(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """The server's memory, and its GPU's, stops growing with the number of requests."""
    require_own_server(model, check)
    run = runs.of(model, version)

    judge_memory(partial(runs.stress, run), runs.host.restart, check)


@rule(SPEED, source=_OPTIMIZATION, risk="stress")
def test_no_slower_than_the_baseline(
    runs: ModelRuns, model: UserModel, version: str, check: Check, baseline: LiveBaseline | None
) -> None:
    """In a gate, the model is not slower than on the baseline, alone or under load."""
    baseline = require_baseline(model, baseline)
    run = runs.of(model, version)
    run.require_no_cache()

    judge_speed(baseline.compare(TimedTensors.of(run, runs.stress_inputs(run))), check)
