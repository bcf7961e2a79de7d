"""The sources that the checks of the user's models share."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pytest_servecheck.conformance.support import TRITON_DOCS
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.tensors import Array
from pytest_servecheck.diagnosis.subject import UNREAD
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.causes import attach
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.rounding import Computation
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
