"""Hand checks to the lanes, and report each as an ordinary test when its turn comes."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from itertools import takewhile

import pytest

from pytest_servecheck.harness.lanes import FIXTURES, Job, Lanes
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.plugin.foresight import (
    is_altered,
    may_run_ahead,
    unpredictable_plugins,
)
from pytest_servecheck.plugin.internals import steady_environment
from pytest_servecheck.plugin.scheduling import own_items
from pytest_servecheck.plugin.state import AHEAD, CHECK, Run, parameters_of

# These bring their own models. The other areas share most of theirs, and so share one server.
_AREAS_APART = ("batching", "dlpack", "lifecycle")
_OWN_SERVER = {"own_server", "start_server"}


class RunningAhead:
    def __init__(self, run: Run, pool: Pool) -> None:
        self._run = run
        self._pool = pool
        self._open = ExitStack()
        # The checks that pytest runs next, with nothing else between them.
        self._stretch: set[pytest.Item] = set()
        self._lanes: Lanes | None = None

    def pytest_report_collectionfinish(self, items: Sequence[pytest.Item]) -> list[str]:
        first = next(filter(_is_of_zoo, items), None)
        if first and self._run.plan.settings.lanes and (names := unpredictable_plugins(first)):
            return [f"servecheck: no lanes, since the hooks of {', '.join(names)} may skip a check"]
        return []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        with self._pool.quiet.in_test():
            outcome = yield
            if nextitem not in self._stretch:
                self._close()
                if self._may_start(item):
                    self._start(item)
        return outcome

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if AHEAD in item.stash:
            assert isinstance(item, pytest.Function)
            # pytest sets up no fixture that has a value already.
            item.funcargs.update(dict.fromkeys(item.fixturenames))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if AHEAD not in pyfuncitem.stash:
            return None
        if error := pyfuncitem.stash[AHEAD].result().error:
            raise error
        return True

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """A lane's result serves once, so a rerun runs in pytest's thread."""
        if AHEAD in item.stash:
            assert self._lanes
            self._lanes.abandon(item.stash[AHEAD])
            del item.stash[AHEAD]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._close()

    def _may_start(self, item: pytest.Item) -> bool:
        """On a GPU, more servers would take memory that one alone may need."""
        record = self._pool.records.get(item.stash[CHECK].target) if _is_of_zoo(item) else None
        return record is not None and record.device == "cpu" and may_run_ahead(item, self._run)

    def _start(self, last: pytest.Item) -> None:
        stretch = list(self._checks_after(last))
        self._stretch = set(stretch)
        series: defaultdict[object, list[Job]] = defaultdict(list)
        for item in stretch:
            assert isinstance(item, pytest.Function)
            names = list(inspect.signature(item.function).parameters)
            job = Job(item.stash[CHECK], item.function, names, parameters_of(item))
            key = _series_of(job, last.stash[CHECK].rule.area)
            # A plugin may have added a fixture, which only pytest can set up.
            is_plain = set(item.fixturenames) <= {*names, "request"} and not is_altered(item)
            if key is not None and is_plain:
                series[key].append(job)
                item.stash[AHEAD] = job.ended
        if series:
            self._open.enter_context(steady_environment())
            self._lanes = Lanes(series.values(), self._run.plan, self._pool)
            self._open.callback(self._lanes.close)

    def _checks_after(self, last: pytest.Item) -> Iterator[pytest.Item]:
        """Up to a user's test, which may patch anything, or a user's model, which is timed."""
        later = own_items(last)[1:]
        target = last.stash[CHECK].target
        return takewhile(lambda it: _is_of_zoo(it) and it.stash[CHECK].target == target, later)

    def _close(self) -> None:
        for item in self._stretch:
            if AHEAD in item.stash:
                del item.stash[AHEAD]
        self._stretch = set()
        self._open.close()


def _is_of_zoo(item: pytest.Item) -> bool:
    return CHECK in item.stash and item.stash[CHECK].rule.area != "model"


def _series_of(job: Job, current_area: str) -> str | None:
    """None for a check that stays in pytest's thread, as those do that Hypothesis drives."""
    asked, area = set(job.argument_names), job.check.rule.area
    if not asked <= {*FIXTURES, *job.parameters}:
        return None
    if asked & _OWN_SERVER:
        return job.check.selector
    return area if area in _AREAS_APART and area != current_area else None
