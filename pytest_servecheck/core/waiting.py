"""Waits that end."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import Progress

_Value = TypeVar("_Value")
_LONGEST_LOCK_S = 3600


def wait_until(look: Callable[[], _Value], timeout_s: float) -> _Value:
    """The first true value of `look`, or its last value when the time is up."""
    deadline = time.monotonic() + timeout_s
    pause = 0.01
    while not (value := look()) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)
    return value


def in_background(call: Callable[[], _Value]) -> Future[_Value]:
    """Unlike an executor's, this thread does not make Ctrl-C wait for a call that hangs."""
    future: Future[_Value] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def together(call: Callable[[int], _Value], count: int) -> list[_Value]:
    """What `call` gives for each number below `count`, in threads that begin at one moment."""
    start = threading.Barrier(count)

    def run(number: int) -> _Value:
        start.wait()
        return call(number)

    calls = [in_background(partial(run, number)) for number in range(count)]
    # None may outlive the check, even if the first has failed.
    wait(calls)
    return [each.result() for each in calls]


@contextmanager
def wait_for_lock(file: Path, awaited: str, progress: Progress) -> Iterator[None]:
    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        progress(f"waiting for {awaited}")
        try:
            lock.acquire(timeout=_LONGEST_LOCK_S)
        except Timeout:
            raise SetupError(f"An hour passed in waiting for {awaited}.", "End that run.") from None
    try:
        yield
    finally:
        lock.release()
