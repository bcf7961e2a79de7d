"""What the checks of the user's models share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from pytest_servecheck.conformance.support import TRITON_DOCS
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported, Waived
from pytest_servecheck.core.tensors import Array
from pytest_servecheck.core.text import counted
from pytest_servecheck.diagnosis.subject import UNREAD
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.stress_run import StressRun
from pytest_servecheck.report.stress_records import SpeedComparison, StressFigures, size_text
from pytest_servecheck.stress.driver import Spell
from pytest_servecheck.stress.figures import is_behind
from pytest_servecheck.stress.leaks import find_leaks
from pytest_servecheck.stress.verdicts import assert_limits, assert_no_slower, leak_failure
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.causes import attach
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.rounding import Computation
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.traffic import Traffic

CONFIGURATION = f"{TRITON_DOCS}/user_guide/model_configuration.md"
ISSUES = "https://github.com/triton-inference-server/server/issues"
# A full batch leaves at once, so only a short one waits this long.
HOLD_S = 2
SPLIT_BY_ROWS = "Split the merged result by each request's count of rows, as np.split does."
DECLARE = (
    "If it is meant so, set mixes-rows = true in its settings; if it is rounding, set 'compare'."
)


def replayed(runs: ModelRuns, run: ModelRun) -> Traffic:
    """Every sample, sent. If some were refused, the first check to ask fails for it."""
    __tracebackhide__ = True
    traffic = runs.traffic(run)
    if failure := traffic.take_refusal():
        runs.by_request = refused = traffic.refused
        failure.observed = failure.discreetly = f"The model is READY, and {refused.sentence()}"
        failure.evidence = "\n".join([*failure.evidence.splitlines()[:1], *refused.lines()])
        failure.extent = {"refused": refused.changed / refused.compared}
        raise failure
    return traffic


def telling_answers(runs: ModelRuns, run: ModelRun) -> list[Answer]:
    """The first answers and, of those to all other samples, the ones that look wrong."""
    __tracebackhide__ = True
    return [*(answer for _, answer in run.answered), *replayed(runs, run).suspects.values()]


def outputs_of(
    runs: ModelRuns, run: ModelRun, names: list[str]
) -> Iterator[tuple[Answer, str, Array]]:
    for answer in telling_answers(runs, run):
        for response in answer.responses:
            for name in (name for name in names if name in response and name not in run.faulty):
                yield answer, name, response[name]


def assert_agree(
    run: ModelRun,
    pairs: Sequence[tuple[Answer, Answer]],
    names: Sequence[str],
    kind: Computation,
    observed: str,
    cause: str,
    fix: str = "Compute each row by itself.",
) -> None:
    __tracebackhide__ = True
    try:
        run.assert_all_same(pairs, names, kind)
    except CheckFailed as failure:
        if failure.symptom != "bad setting":
            failure.observed = f"{observed} {failure.observed}"
            failure.cause, failure.fix = cause, f"{fix} {DECLARE}"
        raise


def require_distinct(run: ModelRun, rows: Sequence[Answer], names: Sequence[str]) -> None:
    if not run.tells_apart(rows, names):
        raise needs_samples(run)


def needs_samples(run: ModelRun) -> NotRun:
    return NotRun(
        f"{run.model.label(run.version)} gave no two rows different answers, so a swap would "
        "not show. Give it two samples of one shape that it answers differently."
    )


def is_same(run: ModelRun, name: str, array: Array, alone: Answer) -> bool:
    with suppress(CheckFailed, KeyError):
        run.comparer.assert_agree(name, array, alone.responses[0][name], "other")
        return True
    return False


def judge_findings(findings: Sequence[Finding], check: Check) -> None:
    """Of a model's files: an error fails the check, and a file that was not read ends it."""
    __tracebackhide__ = True
    errors = [each for each in findings if each.severity == "error"]
    unread = [each.cause for each in findings if each.rule == UNREAD]
    others = [each for each in findings if each.severity == "warning" and each.rule != UNREAD]
    check.warnings += [f"{each.cause} {each.fix}" for each in others]
    if errors:
        count = "a fault" if len(errors) == 1 else f"{len(errors)} faults"
        failure = CheckFailed(errors[0].rule, f"Its files have {count}.")
        failure.extent = {each.rule: 1.0 for each in errors}
        raise attach(failure, errors)
    if unread:
        raise NotRun(" ".join(unread))


def require_stress(model: UserModel) -> None:
    if not model.settings.stress.seconds:
        raise Waived("Traffic under load is turned off, since 'stress' lasts 0 seconds.")


def require_limits(model: UserModel) -> None:
    if not model.settings.stress.has_limits:
        raise Unsupported("The settings give no limit under 'stress', such as 'max-p95'.")
    require_stress(model)


def require_own_server(model: UserModel, check: Check) -> None:
    require_stress(model)
    if check.target.how == "url":
        raise NotRun("A running server's memory cannot be seen. Check its image instead.")


def require_baseline(model: UserModel, baseline: LiveBaseline | None) -> LiveBaseline:
    if baseline is None:
        raise Unsupported("Only a gate's candidate is timed against a live baseline.")
    require_stress(model)
    return baseline


def judge_answers(stress: StressRun, check: Check) -> StressFigures:
    __tracebackhide__ = True
    check.stress = figures = stress.figures
    check.memory = [stress.memory.trace(device) for device in stress.memory.points]
    _assert_no_faults(stress.spells)
    if not (figures and stress.measured):
        raise NotRun(f"The queue of {check.model} turned every request away.")
    check.notes.append(figures.sentence())
    if figures.errors:
        turned_away = f"{figures.errors:,} of {counted(figures.requests, 'request')}"
        check.warnings.append(f"With {figures.demand}, its queue turned away {turned_away}.")
    if is_behind(stress.measured):
        check.warnings.append(f"It does not keep up with {figures.demand}, so its queue grows.")
    return figures


def judge_limits(stress: StressRun, check: Check) -> StressFigures:
    __tracebackhide__ = True
    if not (stress.figures and stress.is_whole):
        raise CheckFailed(
            "not measured",
            "Its limits are not met, since the traffic ended early.",
            cause="Requests failed, answers were wrong, or the server's memory ran away.",
            fix="See what model.stress and model.leak say of it.",
        )
    assert_limits(stress.figures, stress.settings)
    check.notes.append(stress.figures.sentence())
    return stress.figures


def judge_memory(
    stress_of: Callable[..., StressRun], restart: Callable[[], None], check: Check
) -> None:
    """`stress_of` takes `is_final`, and without it gives a load whose server is still up."""
    __tracebackhide__ = True
    if stress_of(is_final=True).has_faults:
        raise NotRun(f"{check.case} fails under load. model.stress says how.")
    stress = stress_of()
    memory = stress.memory
    if "host" not in memory.points:
        raise NotRun("The server's memory cannot be read here.")

    found = find_leaks(memory, lambda n: _assert_no_faults([stress.send_more(n)]))

    leaks = {device: each.growth for device, each in found.items() if each.state == "leaks"}
    check.memory = [
        memory.trace(device, leaks[device].rate if device in leaks else None) for device in found
    ]
    sent = counted(memory.requests, "request")
    if leaks or memory.is_full:
        restart()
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
    if stress.server.device == "gpu" and "gpu" not in found:
        check.warnings.append("NVIDIA's library did not tell the GPU's memory, so it is unchecked.")


def judge_speed(speed: SpeedComparison, check: Check) -> None:
    __tracebackhide__ = True
    check.speed = speed
    check.warnings += assert_no_slower(speed)
    check.notes.append(speed.sentence())


def _assert_no_faults(spells: Sequence[Spell]) -> None:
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
