"""The user's text model stays right and quick under sustained load."""

from __future__ import annotations

from pytest_servecheck.conformance.model.callers_at_length import (
    assert_no_faults,
    judge_memory,
    warn_of_overload,
)
from pytest_servecheck.conformance.support import expect
from pytest_servecheck.conformance.text_support import OLLAMA, VLLM, text_rule
from pytest_servecheck.core.outcome import NotRun, Unsupported
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.report.records import LEAK, LIMITS, SPEED, STRESS
from pytest_servecheck.stress.verdicts import assert_limits, assert_no_slower
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.stress_run import require_stress
from pytest_servecheck.user_models.text.run import TextRun
from pytest_servecheck.user_models.text.stress import TextStress, time_in_turns

_SOURCE = f"{VLLM}/28635; {OLLAMA}/6262"


@text_rule(STRESS, source=_SOURCE, risk="stress")
def test_answers_hold_under_load(
    text_run: TextRun, model: UserModel, version: str, check: Check
) -> None:
    """Under sustained load, each request is answered whole, and as it is alone but for rounding."""
    require_stress(model)
    stress = TextStress(text_run)
    check.stress = figures = stress.figures

    assert_no_faults([stress.spell])
    if not figures:
        raise NotRun(f"The queue of {model.name} turned every request away.")
    # Rounding changes the first token only at a near tie, which few prompts have.
    observed = f"{stress.start_otherwise:.0%} of the answers start otherwise than they do alone."
    expect(stress.start_otherwise <= 0.5, "wrong answer", observed)
    check.notes.append(figures.sentence())
    warn_of_overload(figures, stress.spell, check)


@text_rule(LIMITS, source=_SOURCE, risk="stress")
def test_limits_hold_under_load(
    text_run: TextRun, model: UserModel, version: str, check: Check
) -> None:
    """Under that load, latency, the time to the first token and errors stay within your limits."""
    if not model.settings.stress.has_limits:
        raise Unsupported("The settings give no limit under 'stress', such as 'max-first-token'.")
    settings, stress = require_stress(model), TextStress(text_run)

    assert_no_faults([stress.spell])
    figures = stress.figures
    expect(figures, "not measured", "Its limits are not met, since it answered no request.")
    assert figures
    is_due = settings.max_first_token and text_run.task == "generation"
    observed = "Its limit on the first token is not met, since no answer had any text."
    expect(figures.first_token_p95 or not is_due, "not measured", observed)
    assert_limits(figures, settings)
    check.notes.append(figures.sentence())


@text_rule(LEAK, source=_SOURCE, risk="stress")
def test_memory_levels_off(text_run: TextRun, model: UserModel, version: str, check: Check) -> None:
    """The server's memory, and its GPU's, stops growing with the number of requests."""
    require_stress(model)
    if text_run.target.how == "url":
        raise NotRun("A running server's memory cannot be seen. Check its image instead.")
    stress, server = TextStress(text_run), text_run.serve().server
    if stress.spell.first_error or stress.spell.first_wrong:
        raise NotRun(f"{model.name} fails under load. model.stress says how.")

    judge_memory(stress.memory, stress.send_more, check, is_on_gpu=server.device == "gpu")

    if stress.memory.is_full:
        text_run.stop()


@text_rule(SPEED, source=_SOURCE, risk="stress")
def test_no_slower_than_the_baseline(
    text_run: TextRun, model: UserModel, version: str, check: Check, baseline: LiveBaseline | None
) -> None:
    """In a gate, the model is not slower than on the baseline, alone or under load."""
    if baseline is None:
        raise Unsupported("Only a gate's candidate is timed against a live baseline.")
    require_stress(model)

    check.speed = time_in_turns(text_run, baseline)

    check.warnings += assert_no_slower(check.speed)
    check.notes.append(check.speed.sentence())
