"""The user's model stays right, quick and lean under sustained load."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_servecheck.conformance.model.support import (
    CONFIGURATION,
    DECLARE,
    ISSUES,
    require_distinct,
)
from pytest_servecheck.conformance.support import TRITON_DOCS, rule
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.text import counted
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.report.records import LEAK, LIMITS, SPEED, STRESS
from pytest_servecheck.report.stress_records import StressFigures, size_text
from pytest_servecheck.stress.driver import Spell
from pytest_servecheck.stress.figures import is_behind
from pytest_servecheck.stress.leaks import MemoryWatch, find_leaks
from pytest_servecheck.stress.verdicts import assert_limits, assert_no_slower, leak_failure
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.stress_run import require_stress

_OPTIMIZATION = f"{TRITON_DOCS}/user_guide/optimization.md"


@rule(STRESS, source=f"{CONFIGURATION}#instance-groups", risk="stress")
def test_answers_hold_under_load(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Under sustained load, each request is answered, and as it is alone."""
    require_stress(model)
    stress = runs.stress(runs.of(model, version))
    check.stress = figures = stress.figures
    check.memory = [stress.memory.trace(device) for device in stress.memory.points]

    assert_no_faults(stress.spells)
    if not (figures and stress.measured):
        raise NotRun(f"The queue of {model.name} turned every request away.")
    check.notes += [figures.sentence(), *stress.notes]
    warn_of_overload(figures, stress.measured, check)
    if stress.uncompared:
        raise stress.uncompared
    require_distinct(stress.run, [each.alone for each in stress.requests], stress.names)
    check.notes.append(f"{counted(figures.checked, 'answer')} agree with the one given alone.")


@rule(LIMITS, source=_OPTIMIZATION, risk="stress")
def test_limits_hold_under_load(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Under that load, latency, throughput and errors stay within the limits that you set."""
    if not model.settings.stress.has_limits:
        raise Unsupported("The settings give no limit under 'stress', such as 'max-p95'.")
    settings = require_stress(model)
    stress = runs.stress(runs.of(model, version), is_final=True)

    is_whole = stress.measured and not (stress.has_faults or stress.measured.was_cut)
    if not (stress.figures and is_whole):
        raise CheckFailed(
            "not measured",
            "Its limits are not met, since the traffic ended early.",
            cause="Requests failed, answers were wrong, or the server's memory ran away.",
            fix="See what model.stress and model.leak say of it.",
        )
    assert_limits(stress.figures, settings)
    check.notes.append(stress.figures.sentence())


@rule(LEAK, source=f"{ISSUES}/3954; {ISSUES}/6038", risk="stress")
def test_memory_levels_off(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """The server's memory, and its GPU's, stops growing with the number of requests."""
    require_stress(model)
    if not runs.host.is_ours:
        raise NotRun("A running server's memory cannot be seen. Check its image instead.")
    run = runs.of(model, version)
    if runs.stress(run, is_final=True).has_faults:
        raise NotRun(f"{model.label(version)} fails under load. model.stress says how.")
    stress = runs.stress(run)

    judge_memory(stress.memory, stress.send_more, check, is_on_gpu=stress.server.device == "gpu")

    if stress.memory.is_full:
        runs.host.restart()


@rule(SPEED, source=_OPTIMIZATION, risk="stress")
def test_no_slower_than_the_baseline(
    runs: ModelRuns, model: UserModel, version: str, check: Check, baseline: LiveBaseline | None
) -> None:
    """In a gate, the model is not slower than on the baseline, alone or under load."""
    if baseline is None:
        raise Unsupported("Only a gate's candidate is timed against a live baseline.")
    require_stress(model)
    run = runs.of(model, version)
    run.require_no_cache()

    check.speed = baseline.compare(run, runs.stress_inputs(run))

    check.warnings += assert_no_slower(check.speed)
    check.notes.append(check.speed.sentence())


def warn_of_overload(figures: StressFigures, spell: Spell, check: Check) -> None:
    if figures.errors:
        turned_away = f"{figures.errors:,} of {counted(figures.requests, 'request')}"
        check.warnings.append(f"With {figures.demand}, its queue turned away {turned_away}.")
    if is_behind(spell):
        check.warnings.append(f"It does not keep up with {figures.demand}, so its queue grows.")


def judge_memory(
    memory: MemoryWatch, send_more: Callable[[int], Spell], check: Check, *, is_on_gpu: bool
) -> None:
    __tracebackhide__ = True
    if "host" not in memory.points:
        raise NotRun("The server's memory cannot be read here.")

    found = find_leaks(memory, lambda n: assert_no_faults([send_more(n)]))

    leaks = {device: each.growth for device, each in found.items() if each.state == "leaks"}
    check.memory = [
        memory.trace(device, leaks[device].rate if device in leaks else None) for device in found
    ]
    sent = counted(memory.requests, "request")
    if leaks:
        raise leak_failure(leaks, memory.requests, memory.allowed)
    for device, each in found.items():
        whose = "The GPU's memory" if device == "gpu" else "The server's memory"
        if each.state == "unclear":
            check.warnings.append(
                f"{whose} grew by {size_text(each.growth.size)} in the later half of {sent}, and "
                "not in step with them. To tell a slow warm-up from a leak, raise 'stress.seconds'."
            )
        else:
            least = size_text(each.growth.least_seen(memory.allowed))
            check.notes.append(f"{whose} is level after {sent}, to within {least} a request.")
    if is_on_gpu and "gpu" not in found:
        check.warnings.append("NVIDIA's library did not tell the GPU's memory, so it is unchecked.")


def assert_no_faults(spells: Sequence[Spell]) -> None:
    __tracebackhide__ = True
    for spell in spells:
        among = f"Among {counted(spell.demand.callers, 'caller')}"
        if failure := spell.first_wrong:
            if failure.symptom == "bad setting":
                raise failure
            count = f"{spell.wrong:,} of {counted(spell.checked, 'answer')}"
            failure.discreetly = f"{among}, {count} differed from the one given alone."
            failure.cause = (
                "Likely callers share state, such as a buffer that threads or instances write at "
                "once, or an answer depends on how many requests came before it."
            )
            failure.fix = f"Keep each request's state to itself. {DECLARE}"
        elif failure := spell.first_error:
            count = f"{spell.errors.total():,} of {counted(spell.requests, 'request')}"
            failure.discreetly = f"{among}, {count} failed that are answered alone."
        else:
            continue
        failure.observed = f"{failure.discreetly} {failure.observed}"
        raise failure
