"""Gather every worker's results, hold them against what was collected, and give the verdict."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

import pytest

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.room import lack_of_room
from pytest_servecheck.core.text import printable
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.gate.shard_merging import inactivity
from pytest_servecheck.harness.pool import NOT_STARTED
from pytest_servecheck.plugin.controller import Controller
from pytest_servecheck.plugin.early_end import LISTING_OPTIONS
from pytest_servecheck.plugin.gating import Gating
from pytest_servecheck.plugin.headline import give_headline
from pytest_servecheck.plugin.junit import JunitProperties
from pytest_servecheck.plugin.manifest import Entry, read_manifest, read_selected
from pytest_servecheck.plugin.sharding import Sharding
from pytest_servecheck.plugin.state import Run
from pytest_servecheck.report.folder import copy_logs, prepare_folder, write_report
from pytest_servecheck.report.records import SCHEMA, OwnTest, Report, Result, TargetRecord
from pytest_servecheck.report.shard_records import Activity
from pytest_servecheck.report.terminal import Closing, Line
from pytest_servecheck.user_models.catalog import backends_used


class Reporting:
    def __init__(
        self, run: Run, config: pytest.Config, controller: Controller, sharding: Sharding | None
    ) -> None:
        self._run, self._controller, self._sharding = run, controller, sharding
        self._only_lists = any(config.getoption(name, False) for name in LISTING_OPTIONS)
        self._header = [
            f"servecheck: {target.spec} is {target.kind.describe(target)}"
            for target in run.plan.targets
        ]
        self._manifest: dict[str, Entry] = {}
        self._results: dict[str, Result] = {}
        self._exercised: set[str] = set()
        # Target and name of each of the user's models that answered a request.
        self._answered: set[tuple[str, str]] = set()
        self._targets = {
            target.spec: TargetRecord(
                spec=target.spec,
                runs=target.runs,
                server=target.server,
                is_baseline=target.is_baseline,
                backends_used=backends_used(target) if run.plan.keeps_recordings else None,
                command=run.plan.command(target),
            )
            for target in run.plan.targets
        }
        self._gating = Gating(run) if run.plan.is_gate else None
        self._junit = JunitProperties()
        self._own_tests: dict[str, OwnTest] = {}
        # Target and selector of each check that pytest shows as a failure.
        self._failures: set[tuple[str, str]] = set()
        self._report: Report | None = None
        self._written: list[str] = []
        self._lack_of_room = ""
        if run.plan.settings.report and not self._only_lists:
            prepare_folder(run.plan.settings.report)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_report_header(self) -> list[str]:
        plan = self._run.plan
        origin = f"settings from {plan.settings_file}" if plan.settings_file else "default settings"
        last = f"servecheck: gpu {plan.settings.gpu}, {origin}"
        named = plan.settings.baseline or plan.targets[-1].spec
        if self._run.checkout:
            named += f", with the models of {self._run.checkout.label}"
        baseline = [f"servecheck: the baseline is {named}"] * plan.is_gate
        return [printable(line) for line in (*self._header, *baseline, last)]

    # Before all others, since a gate changes what they are to count and show.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        self._take(report)
        if self._gating and "result" in getattr(report, "servecheck", {}):
            result = self._results[report.nodeid]
            self._gating.show(result, report, self._targets)
        if ended := self._results.get(report.nodeid):
            self._junit.add(ended, report)
            self._failures |= {(ended.target, ended.selector)} if report.failed else set()
        if report.nodeid in self._collected():
            give_headline(report)
            if report.when == "call" or report.failed:
                self._stop_without_room()
        yield

    def _stop_without_room(self) -> None:
        if not self._lack_of_room and (lack := lack_of_room()):
            self._lack_of_room = str(lack)
            self._session.shouldfail = "stopping, since the temporary folder is full"

    def _take(self, report: pytest.TestReport) -> None:
        entry = self._collected().get(report.nodeid)
        if entry is None:
            return
        notes = getattr(report, "servecheck", {})
        if "target" in notes:
            known = self._targets[entry.target].model_dump(exclude_defaults=True)
            self._targets[entry.target] = TargetRecord.model_validate(notes["target"] | known)
        if notes.get("exercised"):
            self._exercised.add(entry.target)
        self._answered |= {(entry.target, name) for name in notes.get("answered", ())}
        if "result" in notes:
            self._results[report.nodeid] = Result.model_validate(notes["result"])
        elif report.failed and entry.rule:
            # xdist writes such a report when the worker died.
            message = f"FAILED {entry.rule}: {report.longreprtext}"
            self._results[report.nodeid] = _result(entry, Outcome.FAILED, message)
        elif not entry.rule and (report.when == "call" or not report.passed):
            earlier = self._own_tests.get(report.nodeid)
            # pytest-rerunfailures has an outcome of its own, for an attempt that it sets aside.
            if str(report.outcome) != "rerun" and not (earlier and earlier.outcome == "failed"):
                self._own_tests[report.nodeid] = OwnTest(
                    target=entry.target, outcome=report.outcome
                )

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._only_lists or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        report = self._reconcile()
        if doubts := self._controller.join_findings(report):
            report.passed = False
            report.problems += doubts
        if self._sharding:
            self._sharding.mark(report, self._activity(), doubts)
        self._report = report = self._gating.conclude(report, doubts) if self._gating else report
        if folder := self._run.plan.settings.report:
            # The logs first, so that the report can tell of their loss.
            with _failing(report, f"Copying the logs to {folder}"):
                copy_logs(self._run.folder.logs(), folder)
            with _failing(report, f"Writing the report to {folder}"):
                file = write_report(report, folder, [self._run.recorder.folder])
                self._written.append(f"Report: {file.with_suffix('.html')} and {file.name}")
        if not report.job_passed and session.exitstatus in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    # Around pytest's own short summary, so that the models and what to do next come last.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        yield
        if self._report is None:
            return
        options = terminalreporter.config.option
        printed = () if options.tbstyle in ("no", "line") else self._failures
        closing = Closing(self._report, options.verbose > 0, printed)
        terminalreporter.section("servecheck")
        files = map(Line, [f"Server logs: {self._logs}", *self._written, ""])
        for line in (*closing.of_checks(), *files, *closing.of_outcome()):
            terminalreporter.write_line(str(line), **({line.colour: True} if line.colour else {}))

    def _collected(self) -> dict[str, Entry]:
        # No cached property: pytest 8 reads every attribute of a plugin, before collection.
        self._manifest = self._manifest or read_manifest(self._run.folder)
        return self._manifest

    @property
    def _logs(self) -> Path:
        return self._run.folder.path / "logs"

    def _activity(self) -> dict[str, Activity]:
        awaited = {(e.target, e.model) for e in self._collected().values() if e.must_answer}
        return {
            spec: Activity(
                exercised=spec in self._exercised,
                awaited=sorted(name for on, name in awaited if on == spec),
                answered=sorted(name for on, name in self._answered if on == spec),
            )
            for spec in self._targets
        }

    def _reconcile(self) -> Report:
        checks = {nodeid: entry for nodeid, entry in self._collected().items() if entry.rule}
        never_reported = "The run ended before this check did."
        results = [
            self._results.get(nodeid) or _result(entry, Outcome.NOT_RUN, never_reported)
            for nodeid, entry in checks.items()
        ]
        targets = list(self._targets.values())
        problems = [] if self._sharding else list(inactivity(self._activity(), targets))
        # A rerun may have started the server, after other checks were passed over for lack of it.
        failed_on = {each.target for each in results if each.outcome is Outcome.FAILED}
        unserved = {each.target for each in results if NOT_STARTED in each.message} - failed_on
        problems += [f"Some checks got no server of {spec}." for spec in sorted(unserved)]
        if self._lack_of_room:
            problems.append(self._lack_of_room)
        if failed := sorted(n for n, each in self._own_tests.items() if each.outcome == "failed"):
            problems.append(f"Tests of your own that use a server failed: {listed(failed)}.")
        if missing := len(checks.keys() - self._results.keys()):
            problems.append(f"{missing} of {len(checks)} collected checks never reported a result.")
        return Report(
            schema=SCHEMA,
            servecheck=version("pytest-servecheck"),
            created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            passed=not problems and all(each.outcome is not Outcome.FAILED for each in results),
            problems=problems,
            targets=targets,
            results=results,
            finished=not missing,
            own_tests=self._own_tests,
            selected=read_selected(self._run.folder, self._run.plan.settings),
        )


@contextmanager
def _failing(report: Report, deed: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        report.problems.append(f"{deed} failed: {error.strerror}.")
        report.passed = False


def _result(entry: Entry, outcome: Outcome, message: str) -> Result:
    return Result(
        target=entry.target,
        rule=entry.rule,
        case=entry.case,
        model=entry.model or None,
        outcome=outcome,
        message=message,
    )
