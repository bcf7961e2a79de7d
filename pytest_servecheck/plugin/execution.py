"""Run a test that uses a server, and turn how it ended into a pytest report."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.observations import take_observations
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Outcome, Skipped, Unsupported
from pytest_servecheck.core.text import labelled
from pytest_servecheck.harness.check_fixtures import CheckFixtures
from pytest_servecheck.harness.judge import Judge
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.plugin.reruns import WAS_RUN, is_rerun, outcome_of_attempts, prepare_rerun
from pytest_servecheck.plugin.state import (
    AHEAD,
    BY_REQUEST,
    CHECK,
    IS_PRIVATE,
    Run,
    parameters_of,
    target_of,
)
from pytest_servecheck.report.privacy import withhold_values
from pytest_servecheck.report.records import Result
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.own_tests import name_the_cause


class Execution:
    def __init__(self, run: Run, pool: Pool) -> None:
        self._plan = run.plan
        self._pool = pool
        self._failure: BaseException | None = None
        # Of the phase that is being reported.
        self._result: Result | None = None

    # Registered after pytest's own runner, so it is called before any fixture is set up.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._failure = None
        take_observations()
        if is_rerun(item):
            prepare_rerun(item, self._pool)
        if CHECK in item.stash and AHEAD not in item.stash:
            CheckFixtures(item.stash[CHECK], self._pool).rule_out(parameters_of(item))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        __tracebackhide__ = True
        with self._pool.blaming_deaths():
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None]:
        try:
            yield
        finally:
            item.stash[WAS_RUN] = True
            self._pool.finish_check(self._failure)
            if target_of(nextitem) != target_of(item):
                self._pool.release()

    # Innermost, so that no plugin takes a skip or a known defect for a failure to be rerun.
    @pytest.hookimpl(specname="pytest_runtest_makereport", wrapper=True, trylast=True)
    def pytest_runtest_makereport_outcome(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        is_plain = CHECK in item.stash and not item.config.getoption("usepdb", False)
        # pytest's skip is no Exception, and its report needs the traceback.
        if is_plain and call.excinfo and isinstance(call.excinfo.value, Exception):
            # The result's text takes its place, and pytest would parse each file in it first.
            call.excinfo.traceback = call.excinfo.traceback[:0]
            if isinstance(call.excinfo.value, CheckFailed | Skipped):
                _drop_earlier_tracebacks(call.excinfo.value)
        report = yield
        self._result = None
        if not _tells_how_it_ended(item, call):
            return report
        error = call.excinfo.value if call.excinfo else None
        if not isinstance(error, Exception) and (
            report.skipped or isinstance(error, pytest.xfail.Exception)
        ):
            error = NotRun(f"pytest skipped it: {error}")
        if not isinstance(error, NotRun | Unsupported):
            self._failure = error
        if CHECK in item.stash:
            result = _result_of_lane(item, error) or self._judge(item, error, call)
            is_gated = self._plan.is_gate and not item.stash[CHECK].target.is_baseline
            self._result = outcome_of_attempts(result, item, is_gated=is_gated)
            _show(self._result, item, report)
        elif isinstance(error, NotRun | Unsupported) and report.failed:
            _skip(str(error), item, report)
        return report

    # Outermost, so that no plugin excuses a failed check.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if CHECK not in item.stash and call.excinfo and isinstance(call.excinfo.value, CheckFailed):
            name_the_cause(call.excinfo.value, self._pool)
        report = yield
        target = target_of(item)
        if target is None or not _tells_how_it_ended(item, call):
            return report
        # Plain data, since xdist sends a report's attributes to the controller.
        notes: dict[str, object]
        if result := self._result:
            report.duration = result.seconds
            _show(result, item, report)
            notes = {"result": result.model_dump(mode="json"), "exercised": result.exercised}
            notes["answered"] = item.stash[CHECK].answered
        else:
            if call.excinfo and isinstance(error := call.excinfo.value, ServecheckError):
                fields = [("Cause", error.cause), ("Evidence", error.evidence), ("Fix", error.fix)]
                report.longrepr = labelled(fields)
            notes = {
                "exercised": call.when == "call" and bool(self._pool.in_use) and not report.skipped
            }
        if record := self._pool.records.get(target):
            notes["target"] = record.model_dump(mode="json")
        vars(report)["servecheck"] = notes
        return report

    def _judge(
        self, item: pytest.Item, error: BaseException | None, call: pytest.CallInfo[None]
    ) -> Result:
        result = Judge(item.stash[CHECK], self._plan, self._pool).result(error)
        result.seconds = round(call.duration, 3)
        result.by_request = item.stash.get(BY_REQUEST, None)
        result.faulty_step = error.step if isinstance(error, CheckFailed) else ""
        if isinstance(model := parameters_of(item).get("model"), UserModel):
            result.calls = list(model.depends_on)
        if item.stash.get(IS_PRIVATE, False):
            withhold_values(result, error.discreetly if isinstance(error, CheckFailed) else "")
        return result


def _drop_earlier_tracebacks(error: BaseException) -> None:
    earlier = error.__cause__ or error.__context__
    while earlier and earlier.__traceback__:
        earlier = earlier.with_traceback(None).__cause__ or earlier.__context__


def _tells_how_it_ended(item: pytest.Item, call: pytest.CallInfo[None]) -> bool:
    return target_of(item) is not None and (call.when == "call" or call.excinfo is not None)


def _result_of_lane(item: pytest.Item, error: BaseException | None) -> Result | None:
    """None too if the test ended otherwise than in the lane, as by a plugin's time limit."""
    ahead = item.stash.get(AHEAD, None)
    if ahead and ahead.done() and not ahead.exception() and ahead.result().error is error:
        return ahead.result().result
    return None


def _show(result: Result, item: pytest.Item, report: pytest.TestReport) -> None:
    if result.outcome in (Outcome.NOT_RUN, Outcome.UNSUPPORTED):
        _skip(f"{result.outcome.value}: {result.message}", item, report)
    elif result.outcome is Outcome.KNOWN:
        report.outcome, report.longrepr = "skipped", result.message
        report.wasxfail = result.defect or ""
    elif result.outcome is Outcome.FAILED:
        report.outcome, report.longrepr = "failed", result.message
        vars(report).pop("wasxfail", None)


def _skip(reason: str, item: pytest.Item, report: pytest.TestReport) -> None:
    report.outcome = "skipped"
    # pytest's summary joins skips of one line and reason, and the suite's files have no lines.
    line = 1 if CHECK in item.stash else (item.location[1] or 0) + 1
    report.longrepr = (item.nodeid.partition("::")[0], line, reason)
