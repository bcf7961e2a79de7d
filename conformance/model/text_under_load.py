"""The user's text model stays right and quick under sustained load."""

from __future__ import annotations

from functools import partial

from pytest_servecheck.conformance.model.support import (
    judge_answers,
    judge_limits,
    judge_memory,
    judge_speed,
    require_baseline,
    require_limits,
    require_own_server,
    require_stress,
)
from pytest_servecheck.conformance.support import expect
from pytest_servecheck.conformance.text_support import OLLAMA, VLLM, text_rule
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.report.records import LEAK, LIMITS, SPEED, STRESS
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.text.run import TextRun
from pytest_servecheck.user_models.text.stress import TimedText, stress_of

_SOURCE = f"{VLLM}/28635; {OLLAMA}/6262"


@text_rule(STRESS, source=_SOURCE, risk="stress")
def test_answers_hold_under_load(
    text_run: TextRun, model: UserModel, version: str, check: Check
) -> None:
    """Under sustained load, each request is answered whole, and as it is alone but for rounding."""
    require_stress(model)

    judge_answers(stress_of(text_run), check)


@text_rule(LIMITS, source=_SOURCE, risk="stress")
def test_limits_hold_under_load(
    text_run: TextRun, model: UserModel, version: str, check: Check
) -> None:
    """Under that load, latency, the time to the first token and errors stay within your limits."""
    require_limits(model)

    figures = judge_limits(stress_of(text_run, is_final=True), check)

    is_due = model.settings.stress.max_first_token and text_run.task == "generation"
    observed = "Its limit on the first token is not met, since no answer had any text."
    expect(figures.first_token_p95 or not is_due, "not measured", observed)


@text_rule(LEAK, source=_SOURCE, risk="stress")
def test_memory_levels_off(text_run: TextRun, model: UserModel, version: str, check: Check) -> None:
    """The server's memory, and its GPU's, stops growing with the number of requests."""
    require_own_server(model, check)

    judge_memory(partial(stress_of, text_run), text_run.restart, check)


@text_rule(SPEED, source=_SOURCE, risk="stress")
def test_no_slower_than_the_baseline(
    text_run: TextRun, model: UserModel, version: str, check: Check, baseline: LiveBaseline | None
) -> None:
    """In a gate, the model is not slower than on the baseline, alone or under load."""
    baseline = require_baseline(model, baseline)

    judge_speed(baseline.compare(TimedText.of(text_run)), check)
