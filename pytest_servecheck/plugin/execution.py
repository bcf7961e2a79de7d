"""Run a test that uses a server, and turn how it ended into a pytest report."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.observations import take_observations
from pytest_servecheck.core.outcome import NotRun, Outcome, Unsupported
from pytest_servecheck.core.text import labelled, redact
from pytest_servecheck.harness.judge import Check, Judge
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.plugin.state import CHECK, Run, target_of
from pytest_servecheck.report.records import Result


class Execution:
    def __init__(self, run: Run, pool: Pool) -> None:
        self._plan = run.plan
        self._pool = pool
        self._next: pytest.Item | None = None
        self._failure: BaseException | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        self._next = nextitem

    # Registered after pytest's own runner, so it is called before any fixture is set up.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._failure = None
        take_observations()
        check = item.stash.get(CHECK, None)
        if check is None:
            return
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        models = [each for each in values if isinstance(each, Model)]
        self._pool.rule_out(check.target, check.rule, models)
        if not check.is_allowed:
            raise NotRun(
                "A running server gets no loads and no malformed requests, unless its settings "
                'have allow = ["load", "malformed"].'
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        if (target := target_of(item)) and target == target_of(self._next):
            assert self._next
            if CHECK in self._next.stash and "start_server" in getattr(
                self._next, "fixturenames", ()
            ):
                self._pool.expect_own(target)
        try:
            yield
        except Exception as error:
            if death := self._pool.find_death(error):
                raise death from error
            raise
        if death := self._pool.find_death(None):
            raise death

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None]:
        try:
            yield
        finally:
            self._pool.finish_check(self._failure, wait=CHECK not in item.stash)
            if target_of(nextitem) != target_of(item):
                self._pool.release()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        target = target_of(item)
        error = call.excinfo.value if call.excinfo else None
        if target is None or (error is None and call.when != "call"):
            return report
        if report.skipped and not isinstance(error, Exception):
            error = NotRun(f"pytest skipped it: {error}")
        if not isinstance(error, NotRun | Unsupported):
            self._failure = error
        # Plain data, since xdist sends a report's attributes to the controller.
        notes: dict[str, object]
        if check := item.stash.get(CHECK, None):
            result = self._judge(check, error, call)
            _show(result, item, report)
            notes = {"result": result.model_dump(mode="json"), "exercised": result.exercised}
            notes["answered"] = check.answered
        else:
            self._tidy_users_report(error, item, report)
            notes = {
                "exercised": call.when == "call" and bool(self._pool.in_use) and not report.skipped
            }
        if record := self._pool.records.get(target):
            notes["target"] = record.model_dump(mode="json")
        vars(report)["servecheck"] = notes
        return report

    def _judge(
        self, check: Check, error: BaseException | None, call: pytest.CallInfo[None]
    ) -> Result:
        result = Judge(check, self._plan, self._pool).result(error)
        result.seconds = round(call.duration, 3)
        return result

    def _tidy_users_report(
        self, error: BaseException | None, item: pytest.Item, report: pytest.TestReport
    ) -> None:
        if isinstance(error, NotRun | Unsupported) and report.failed:
            _skip(str(error), item, report)
        elif isinstance(error, ServecheckError):
            fields = [("Cause", error.cause), ("Evidence", error.evidence), ("Fix", error.fix)]
            report.longrepr = redact(labelled(fields), self._plan.secrets())
        elif any(secret in report.longreprtext for secret in self._plan.secrets()):
            report.longrepr = redact(report.longreprtext, self._plan.secrets())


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
    report.longrepr = (item.nodeid.partition("::")[0], (item.location[1] or 0) + 1, reason)
