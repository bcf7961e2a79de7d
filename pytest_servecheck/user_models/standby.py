"""Load the next models, and unload the last, while the current one is checked.

Most of a small model's time is spent in waiting for its server to start, to load it and to unload
it. The checks themselves stay in pytest's thread, and each model still has a server of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.harness.pool import Pool, interrupt
from pytest_servecheck.launchers.memory import Machine

_Loaded = TypeVar("_Loaded")
# A larger model waits for its turn, when it may have all of the machine.
_SHARE_OF_MEMORY = 1 / 16
_LOOK_EVERY_S = 0.25


class _TooLarge(Exception):
    pass


@dataclass(frozen=True)
class _Job(Generic[_Loaded]):
    # A model and those that it calls. None may be up twice, since it may hold a port or a name.
    group: frozenset[str]
    pool: Pool
    ended: Future[_Loaded]


class Standby(Generic[_Loaded]):
    """`load` loads the model of that name on a server of that pool."""

    def __init__(self, pool: Pool, load: Callable[[str, Pool], _Loaded]) -> None:
        self._pool, self._load = pool, load
        self._machine = Machine()
        # The most memory that one of its servers may hold.
        self.largest = int(self._machine.total() * _SHARE_OF_MEMORY)
        self._coming: dict[str, _Job[_Loaded]] = {}
        self._going: list[_Job[None]] = []

    @property
    def is_at_work(self) -> bool:
        return not all(job.ended.done() for job in self._jobs)

    @property
    def has_servers(self) -> bool:
        return bool(self._coming) or self.is_at_work

    def fill(
        self, wanted: Iterable[tuple[str, Collection[str]]], current: Collection[str], most: int
    ) -> None:
        """`wanted` are the next models, each with its group.

        It loads them in waves, since a check that measures times waits for all that have begun.
        """
        is_crowded = 2 * self._machine.free() < self._machine.total()
        if len(self._coming) > 1 or is_crowded or self._pool.quiet.is_measuring:
            return
        self._going = [job for job in self._going if not job.ended.done()]
        taken = {*current, *(name for job in self._jobs for name in job.group)}
        for name, group in wanted:
            if len(self._coming) >= most:
                break
            if taken.isdisjoint(group):
                pool = self._pool.sibling()
                ended = self._pool.quiet.in_background(partial(self._load_within_room, name, pool))
                self._coming[name] = _Job(frozenset(group), pool, ended)
            taken.update(group)

    def take(self, name: str) -> Future[_Loaded] | None:
        """How the model's load has ended, if it was begun. Only one that loaded has a server."""
        if name not in self._coming:
            return None
        wait([self._coming[name].ended])
        return self._coming.pop(name).ended

    def retire(self, group: Collection[str]) -> None:
        """Have the pool's server stopped, which has these models."""
        pool = self._pool.sibling()
        pool.take_over(self._pool, None)
        self._stop(frozenset(group), pool)

    def keep_only(self, names: Collection[str]) -> None:
        """A model's turn may have passed with no need of its server."""
        for name, job in list(self._coming.items()):
            if name not in names and job.ended.done():
                self._stop(self._coming.pop(name).group, job.pool)

    def make_way(self, group: Collection[str]) -> None:
        """Wait until none of these models is up."""
        self._drop(lambda job: not job.group.isdisjoint(group))

    def clear(self) -> None:
        """A load is let finish, so that the model's `finalize()` can free what it took."""
        self._drop(lambda _: True)

    def abort(self) -> None:
        """For a run that is ending, and waits for no load."""
        loading = {name: job for name, job in self._coming.items() if not job.ended.done()}
        interrupt([job.ended for job in loading.values()], [job.pool for job in loading.values()])
        self._coming = {name: job for name, job in self._coming.items() if job.ended.done()}
        self.clear()

    @property
    def _jobs(self) -> list[_Job[Any]]:
        return [*self._coming.values(), *self._going]

    def _drop(self, is_meant: Callable[[_Job[Any]], bool]) -> None:
        for name, job in list(self._coming.items()):
            if is_meant(job):
                self.take(name)
                self._stop(job.group, job.pool)
        wait([job.ended for job in self._going if is_meant(job)])

    def _stop(self, group: frozenset[str], pool: Pool) -> None:
        self._going.append(job := _Job(group, pool, self._pool.quiet.in_background(pool.close)))
        if self._pool.quiet.is_measuring:
            wait([job.ended])

    def _load_within_room(self, name: str, pool: Pool) -> _Loaded:
        loading = in_background(partial(self._load, name, pool))
        try:
            while True:
                is_over = bool(wait([loading], _LOOK_EVERY_S).done)
                if any((each.launcher.memory() or 0) > self.largest for each in [*pool.in_use]):
                    interrupt([loading], [pool])
                    raise _TooLarge
                if is_over:
                    return loading.result()
        except BaseException:
            pool.close()
            raise
