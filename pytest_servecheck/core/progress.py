"""What this process is busy with. Any layer and any thread may tell it, and the plugin shows it.

Telling only changes a number or a list. A thread of the plugin looks at them now and then.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pytest_servecheck.core.text import counted

# A rate from less time than this is mostly that of the warm-up.
_LEAST_RATE_S = 2.0


class Work:
    def __init__(self, words: tuple[str, ...] = (), within: Work | None = None) -> None:
        self.words: tuple[str, ...] = (*(within.words if within else ()), *filter(None, words))
        self.within = within
        # How far it is, if not in requests. It is called when a line is shown, in another thread.
        self.detail: Callable[[], str] = str
        self._lock = threading.Lock()
        self._began: float = within._began if within else time.monotonic()
        self.expect()

    def expect(self, *, requests: int = 0, seconds: float = 0.0) -> None:
        """Count from zero again, towards so many requests or for so long."""
        with self._lock:
            self._done, self._total, self._lasts_s = 0, requests, seconds
            self._counted_since = time.monotonic()

    def count_requests(self, count: int = 1) -> None:
        with self._lock:
            self._done += count

    @property
    def age_s(self) -> float:
        """Of the outermost work, since one of many short steps is long all the same."""
        return time.monotonic() - self._began

    def __str__(self) -> str:
        with self._lock:
            done, total, lasts_s = self._done, self._total, self._lasts_s
            spent_s = time.monotonic() - self._counted_since
        left_s = lasts_s - spent_s
        sent = counted(done, "request") if done else ""
        if done < total:
            sent = f"{done:,} of {counted(total, 'request')}"
            if done and spent_s >= _LEAST_RATE_S:
                left_s = max(left_s, spent_s * (total - done) / done)
        clock = f"about {_span(left_s)} left" if left_s >= 1 else f"{_span(self.age_s)} so far"
        return f"{', '.join(self.words)}: {', '.join(filter(None, [self.detail(), sent, clock]))}"


_of_thread = ContextVar[Work | None]("work", default=None)
_open: list[Work] = []


@contextmanager
def working_on(*words: str) -> Iterator[Work]:
    """Words such as the target, the model and the check. They add to the thread's earlier ones."""
    work = Work(words, _of_thread.get())
    token = _of_thread.set(work)
    _open.append(work)
    try:
        yield work
    finally:
        _open.remove(work)
        _of_thread.reset(token)


def current_work() -> Work:
    """The thread's innermost, which it may hand to others. If none, one that is not shown."""
    return _of_thread.get() or Work()


def open_work() -> list[Work]:
    """The innermost of each thread, the oldest first."""
    works = list(_open)
    outer = {each.within for each in works}
    return [each for each in works if each not in outer]


def _span(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
