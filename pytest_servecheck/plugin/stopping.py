"""Let the controller stop xdist's workers, each of which was handed all of its checks at once."""

from __future__ import annotations

from contextlib import suppress

import pytest

from pytest_servecheck.plugin.state import Run

_SIGN = "stop"


def stop_workers(run: Run) -> None:
    with suppress(OSError):
        (run.folder.path / _SIGN).touch()


class Stopping:
    """Lives in a worker."""

    def __init__(self, run: Run, config: pytest.Config) -> None:
        self._sign = run.folder.path / _SIGN
        if run.plan.is_gate:
            # Only the controller knows which failures block, so it alone counts them.
            config.option.maxfail = 0

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if self._sign.exists() and not item.session.shouldfail:
            item.session.shouldfail = "stopping after a failure"
