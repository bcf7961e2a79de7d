"""Start the next check's own server, and stop the last one's, while another check runs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future

from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.harness.server import Server


class Backstage:
    """For the servers of one target at a time."""

    def __init__(self) -> None:
        self._spare: Future[Server] | None = None
        self._stopping: Future[None] | None = None

    def prepare(self, boot: Callable[[], Server]) -> None:
        self._spare = self._spare or in_background(boot)

    def take(self) -> Server | None:
        """None if no spare came up. Whoever needs one then starts it, and meets the fault."""
        spare, self._spare = self._spare, None
        return spare.result() if spare and not spare.exception() else None

    def stop(self, server: Server) -> None:
        self._finish_stopping()
        self._stopping = in_background(server.stop)

    def clear(self) -> None:
        if spare := self.take():
            spare.stop()
        self._finish_stopping()

    def _finish_stopping(self) -> None:
        stopping, self._stopping = self._stopping, None
        if stopping:
            stopping.result()
