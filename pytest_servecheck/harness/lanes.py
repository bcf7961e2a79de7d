"""Threads that run checks ahead of their turn, each on servers of its own.

One check at a time leaves a core idle while a model loads, and all of them while a server waits
to unload. No server is used by two checks at once, so a crash is still blamed on one.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pytest_servecheck.core.observations import take_observations
from pytest_servecheck.harness.check_fixtures import CheckFixtures
from pytest_servecheck.harness.judge import Check, Judge
from pytest_servecheck.harness.plan import Plan
from pytest_servecheck.harness.pool import Pool, interrupt
from pytest_servecheck.report.records import Result

# The fixtures that a lane can stand in for, each with the value that a case gives it.
FIXTURES: Mapping[str, Callable[[CheckFixtures, Any], object]] = {
    "check": lambda fixtures, _: fixtures.check,
    "client": CheckFixtures.client,
    "own_server": lambda fixtures, _: fixtures.own_server(),
    "server": lambda fixtures, _: fixtures.server(),
    "start_server": lambda fixtures, _: fixtures.start_server,
}


@dataclass(frozen=True)
class Ended:
    result: Result
    error: BaseException | None


@dataclass(frozen=True)
class Job:
    check: Check
    function: Callable[..., object]
    argument_names: Sequence[str]
    parameters: Mapping[str, Any]
    ended: Future[Ended] = field(default_factory=Future)

    def arguments(self, fixtures: CheckFixtures) -> dict[str, object]:
        given = self.parameters
        return {
            name: FIXTURES[name](fixtures, given.get(name)) if name in FIXTURES else given[name]
            for name in self.argument_names
        }


class Lanes:
    """Each series of jobs runs in one lane, in its order."""

    def __init__(self, series: Iterable[Sequence[Job]], plan: Plan, pool: Pool) -> None:
        self._waiting = deque(series)
        self._plan = plan
        self._is_closed = False
        # The pool of each job that has begun.
        self._pool_of: dict[Future[Ended], Pool] = {}
        self._pools = [pool.sibling() for _ in range(min(plan.settings.lanes, len(self._waiting)))]
        self._threads = [
            pool.quiet.in_background(partial(self._work, each)) for each in self._pools
        ]

    def abandon(self, ended: Future[Ended]) -> None:
        """For a check that pytest no longer waits for, so that it holds up no later one."""
        if not ended.cancel():
            interrupt([ended], [self._pool_of[ended]])

    def close(self) -> None:
        self._is_closed = True
        interrupt(self._threads, self._pools)

    def _work(self, pool: Pool) -> None:
        with closing(pool):
            while series := self._take():
                for job in series:
                    if self._is_closed:
                        return
                    self._pool_of[job.ended] = pool
                    if not job.ended.set_running_or_notify_cancel():
                        continue
                    try:
                        job.ended.set_result(self._run(job, pool))
                    except BaseException as error:
                        job.ended.set_exception(error)
                # Whichever lane takes the next series, it finds no model of this one.
                pool.release_if_used()

    def _take(self) -> Sequence[Job]:
        with suppress(IndexError):
            return self._waiting.popleft()
        return ()

    def _run(self, job: Job, pool: Pool) -> Ended:
        fixtures, error, began = CheckFixtures(job.check, pool), None, time.monotonic()
        take_observations()
        try:
            fixtures.rule_out(job.parameters)
            arguments = job.arguments(fixtures)
            with pool.blaming_deaths():
                job.function(**arguments)
        except BaseException as raised:
            error = raised
        try:
            result = Judge(job.check, self._plan, pool).result(error)
        finally:
            pool.finish_check(error)
        result.seconds = round(time.monotonic() - began, 3)
        return Ended(result, error)
