"""Keep a run's other work on this machine still while times are measured."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from pytest_servecheck.core.waiting import in_background

_Value = TypeVar("_Value")


class Quiet:
    """One for each process. `folder` is the run's, which the workers of one machine share.

    A process holds its own lock while it has work. Whoever measures closes the door, so that no
    further test begins, and waits for each of those locks.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._door = FileLock(folder / "door.lock", thread_local=False)
        self._own = FileLock(folder / f"{uuid.uuid4().hex}.busy", thread_local=False)
        self._changed = threading.Condition()
        self._jobs = 0
        self._is_in_test = self.is_measuring = False

    @contextmanager
    def in_test(self) -> Iterator[None]:
        """For pytest's thread. It waits until no other worker measures."""
        with self._door:
            self._begin()
        self._is_in_test = True
        try:
            yield
        finally:
            self._is_in_test = False
            self._end()

    def in_background(self, call: Callable[[], _Value]) -> Future[_Value]:
        """Work that a measurement has to wait for, and that must not wait for pytest's thread."""
        self._begin()
        future = in_background(call)
        future.add_done_callback(lambda _: self._end())
        return future

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """For pytest's thread. It waits until all other work has ended, and lets none begin."""
        if self.is_measuring:
            yield
            return
        if self._is_in_test:
            self._end()
        with ExitStack() as held:
            try:
                held.enter_context(self._door)
                with self._changed:
                    self._changed.wait_for(lambda: not self._jobs)
                for file in self._folder.glob("*.busy"):
                    with FileLock(file):
                        pass
                self.is_measuring = True
                yield
            finally:
                self.is_measuring = False
                if self._is_in_test:
                    self._begin()

    def _begin(self) -> None:
        with self._changed:
            if not self._jobs:
                self._own.acquire()
            self._jobs += 1

    def _end(self) -> None:
        with self._changed:
            self._jobs -= 1
            if not self._jobs:
                self._own.release()
                self._changed.notify_all()
