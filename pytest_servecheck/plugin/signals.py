"""End a run in order on Ctrl-C, SIGTERM and SIGHUP, if it uses a running server.

A server that we started has a guard that removes it. A running one has only us to tidy it.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType

import pytest
from filelock import FileLock, Timeout

from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.text import printable
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.launchers.run_folder import is_held
from pytest_servecheck.plugin.state import Run

# Windows has no SIGHUP.
_ENDING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# An xdist worker holds PID.worker until it has left its servers.
_WORKER_LOCK = ".worker"


class Signals:
    def __init__(self, run: Run, pool: Pool) -> None:
        self._run = run
        self._pool = pool
        self._is_needed = any(target.how == "url" for target in run.plan.targets)
        self._is_ending = False
        self._held = ExitStack()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not self._is_needed or threading.current_thread() is not threading.main_thread():
            return
        for number in _ENDING:
            # One that is ignored, as under nohup, or that the user's code handles, stays so.
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                earlier = signal.signal(number, partial(self._interrupt, session, os.getpid()))
                session.config.add_cleanup(partial(_restore, number, earlier))
        if hasattr(session.config, "workerinput"):
            lock = FileLock(self._run.folder.path / f"{os.getpid()}{_WORKER_LOCK}")
            self._held.enter_context(lock)

    # Before xdist's, which kills a worker that takes over ten seconds to end.
    @pytest.hookimpl(specname="pytest_sessionfinish", tryfirst=True)
    def pytest_sessionfinish_of_workers(self, session: pytest.Session) -> None:
        self._is_ending = True
        if self._is_needed and not hasattr(session.config, "workerinput"):
            busy = list(filter(is_held, self._run.folder.path.glob(f"*{_WORKER_LOCK}")))
            # Windows would kill a worker at once, and gives it the console's Ctrl-C anyway.
            for lock in busy if sys.platform != "win32" else ():
                with suppress(ProcessLookupError):
                    os.kill(int(lock.stem), signal.SIGTERM)
            for lock in busy:
                with suppress(Timeout), FileLock(lock, timeout=self._patience_s()):
                    pass

    # After the user's fixtures have ended, and before a worker tells xdist that it is done.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if self._is_needed:
            with self._held:
                try:
                    self._pool.close()
                except ServecheckError as error:
                    print(f"\nservecheck: {printable(str(error))}", file=sys.stderr)

    def _interrupt(
        self, session: pytest.Session, owner: int, number: int, _: FrameType | None
    ) -> None:
        if os.getpid() != owner:
            # A process that a test has forked ends as it would have without us.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # A further signal would cut the tidying short. Each of its calls has a deadline.
        if not self._is_ending:
            self._is_ending = True
            session.shouldstop = name = signal.Signals(number).name
            raise KeyboardInterrupt(name)

    def _patience_s(self) -> float:
        """For a load that is under way, and then for the unloads."""
        return 3 * max(target.settings.load_timeout for target in self._run.plan.targets)


def _restore(number: int, handler: signal._HANDLER) -> None:
    signal.signal(number, handler)
