"""How the checks of the user's models use time: within a budget, overlapped, or in quiet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack, nullcontext
from itertools import islice, takewhile

import pytest

from pytest_servecheck.core.outcome import Skipped
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.plugin.foresight import is_altered, may_run_ahead
from pytest_servecheck.plugin.internals import steady_environment
from pytest_servecheck.plugin.scheduling import own_items
from pytest_servecheck.plugin.state import (
    CHECK,
    LIVE_BASELINE,
    MODEL_RUNS,
    TEXT_RUN,
    Run,
    parameters_of,
)
from pytest_servecheck.report.records import LEAK, LIMITS, OUTPUTS, SPEED, STRESS
from pytest_servecheck.user_models.budget import Budget
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.fault_log import FILES
from pytest_servecheck.user_models.overlap import OverlappingHost


class ModelTime:
    def __init__(self, run: Run, pool: Pool) -> None:
        self._run, self._pool = run, pool
        # By target and case: the rules in their order, and the budget.
        self._rules: defaultdict[tuple[PlannedTarget, str], list[str]] = defaultdict(list)
        self._budgets: dict[tuple[PlannedTarget, str], Budget] = {}
        # While one target's models follow each other, with nothing else between them.
        self._host: OverlappingHost | None = None
        self._upcoming: list[UserModel] = []
        self._open = ExitStack()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for check in filter(None, map(_check_of_one_model, session.items)):
            self._rules[check.target, check.case].append(check.rule.id)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        if not (check := _check_of_one_model(item)):
            if CHECK in item.stash and item.stash[CHECK].rule.area == "model":
                self._overlap_all(item)
            return (yield)
        model, host = parameters_of(item)["model"], item.config.stash[MODEL_RUNS].host
        budget = host.tally.budget = self._budget_for(check, model)
        if TEXT_RUN in item.stash:
            item.stash[TEXT_RUN].budget = budget
        else:
            self._look_ahead(item, host, model)
        is_load = _sends_load(item, model)
        is_recorded = check.rule.id == OUTPUTS and self._run.plan.keeps_recordings
        is_timed = is_recorded or (is_load and check.rule.id != LEAK)
        try:
            if is_load:
                budget.require_time()
            with self._pool.quiet.measuring() if is_timed else nullcontext():
                yield
        except Skipped:
            if not budget.cut:
                raise
        finally:
            host.tally.budget = Budget()
            check.warnings, host.warnings = [*check.warnings, *host.warnings], []
        # The check may have gone on without the answers that it was denied.
        if budget.cut:
            raise budget.cut

    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        following = _check_of_one_model(nextitem)
        if self._host and not (following and following.target == item.stash[CHECK].target):
            self._host.standby.clear()
            self._close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._host:
            self._host.standby.abort()
            self._close()

    def _budget_for(self, check: Check, model: UserModel) -> Budget:
        key, seconds = (check.target, check.case), model.settings.time_budget
        if key not in self._budgets:
            self._budgets[key] = Budget(check.case, seconds or check.target.settings.time_budget)
        rules = self._rules[key]
        self._budgets[key].begin(check.rule.id, rules[rules.index(check.rule.id) + 1 :])
        return self._budgets[key]

    def _look_ahead(self, item: pytest.Item, host: OverlappingHost, model: UserModel) -> None:
        if self._host is None:
            self._host, self._upcoming = host, self._models_after(item)
            if self._upcoming:
                self._open.enter_context(steady_environment())
        if model in self._upcoming:
            del self._upcoming[: self._upcoming.index(model) + 1]
        host.most_ahead = self._run.plan.settings.lanes * _may_share(model)
        host.upcoming = list(islice(takewhile(_may_share, self._upcoming), 2 * host.most_ahead))

    def _overlap_all(self, item: pytest.Item) -> None:
        """A check about all models times nothing, and says itself which it will load."""
        self._host = item.config.stash[MODEL_RUNS].host
        self._host.most_ahead = self._run.plan.settings.lanes * may_run_ahead(item, self._run)
        if self._host.most_ahead:
            self._open.enter_context(steady_environment())

    def _models_after(self, item: pytest.Item) -> list[UserModel]:
        """Those that a check is sure to load. None are, if the user has a limit on some time."""
        first, limits = item.stash[CHECK], self._run.plan.settings.max_ratio
        if first.target.how == "url" or not may_run_ahead(item, self._run):
            return []
        if limits.load or limits.latency or limits.throughput:
            return []
        models = {}
        for later in own_items(item):
            if not (check := _check_of_one_model(later)) or check.target != first.target:
                break
            model: UserModel = parameters_of(later)["model"]
            is_due = not (is_altered(later) or model.settings.waiver(check.rule.id))
            if (
                is_due
                and check.rule.id not in (FILES, LIMITS, SPEED)
                and check.model != first.model
            ):
                models[model.name] = model
        return list(models.values())

    def _close(self) -> None:
        assert self._host
        self._host.upcoming, self._host = (), None
        self._open.close()


def _check_of_one_model(item: pytest.Item | None) -> Check | None:
    check = item.stash.get(CHECK, None) if item else None
    return check if check and check.rule.area == "model" and check.model else None


def _may_share(model: UserModel) -> bool:
    """Even an idle model may use the processor. One that need not work beside others never does."""
    return not (model.settings.stress.has_limits or model.settings.waiver("model.together"))


def _sends_load(item: pytest.Item, model: UserModel) -> bool:
    stress = model.settings.stress
    is_due = {
        STRESS: True,
        LEAK: True,
        LIMITS: stress.has_limits,
        SPEED: LIVE_BASELINE in item.stash,
    }
    return bool(stress.seconds) and is_due.get(item.stash[CHECK].rule.id, False)
