"""Show what the run is busy with: in one line that is redrawn, or in a plain line now and then."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.progress import open_work, working_on
from pytest_servecheck.core.text import printable
from pytest_servecheck.plugin.state import CHECK, Run, target_of

_TICK_S = 0.5
# Work that is younger is not worth a line: pytest's own marks show that the run moves.
_LEAST_AGE_S, _LEAST_PLAIN_AGE_S = 1.0, 8.0
# The gap between plain lines grows with the run, so that a long one does not fill a log.
_LEAST_GAP_S, _LONGEST_GAP_S, _GAP_SHARE = 15.0, 60.0, 0.2
_MOST_NAMED = 3
_ERASE = "\x1b[J"
# Make room below pytest's unfinished line, write there without wrapping, and go back.
_BELOW = "\x1bD\x1b[A\x1b7\x1b[B\r\x1b[K\x1b[?7l{}\x1b[?7h\x1b8"


class ProgressDisplay:
    """On stderr. An xdist worker leaves its lines in a file, and the controller shows them.

    One on another machine prints plain lines itself, which ssh passes on.
    """

    def __init__(self, run: Run, config: pytest.Config, *, is_remote: bool) -> None:
        self._folder = run.folder.path / "progress"
        self._worker = not is_remote and getattr(config, "workerinput", {}).get("workerid")
        # pytest's capture is off by now, and will not reach this copy.
        self._stream: int | None = os.dup(2)
        self._can_erase = os.isatty(2) and os.environ.get("TERM") != "dumb"
        # What a test prints without capture would run into the line.
        self._redraws = self._can_erase and os.isatty(1) and config.getoption("capture") != "no"
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._began = self._printed = time.monotonic()
        self._is_drawn = False
        self._left_for_controller: list[tuple[float, str]] = []
        threading.Thread(target=self._watch, daemon=True).start()
        config.add_cleanup(self._close)

    def tell(self, text: str) -> None:
        """A line that stays. Any thread may call this."""
        with self._lock:
            self._write(f"{_ERASE * self._can_erase}\nservecheck: {printable(text)}\n")
            self._is_drawn, self._printed = False, time.monotonic()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if self._redraws and session.config.pluginmanager.has_plugin("terminalreporter"):
            self._erase_before_writes(session.config.get_terminal_writer())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if (target := target_of(item)) is None:
            return (yield)
        check = item.stash.get(CHECK, None)
        about = (check.model or "", check.rule.id) if check else (item.name.partition("[")[0],)
        with working_on(target.spec, *about):
            return (yield)

    def pytest_enter_pdb(self) -> None:
        self._end()

    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self) -> None:
        self._end()

    def _watch(self) -> None:
        while not self._ended.wait(_TICK_S):
            # A full disk is for the checks to report.
            with self._lock, suppress(OSError):
                if not self._ended.is_set():
                    self._tick()

    def _tick(self) -> None:
        busy = [(each.age_s, str(each)) for each in open_work() if each.age_s >= _LEAST_AGE_S]
        if self._worker:
            if busy != self._left_for_controller:
                self._folder.mkdir(exist_ok=True)
                write_atomically(self._folder / f"{self._worker}.json", json.dumps(busy))
                self._left_for_controller = busy
            return
        for file in sorted(self._folder.glob("gw*.json")):
            busy += map(tuple, json.loads(file.read_bytes()))
        if self._redraws:
            self._draw([text for _, text in busy])
            return
        now = time.monotonic()
        gap_s = min(max(_LEAST_GAP_S, _GAP_SHARE * (now - self._began)), _LONGEST_GAP_S)
        lasting = [text for age_s, text in busy if age_s >= _LEAST_PLAIN_AGE_S]
        if lasting and now - self._printed >= gap_s:
            more = f"; and {len(lasting) - _MOST_NAMED} more" * (len(lasting) > _MOST_NAMED)
            self.tell("; ".join(lasting[:_MOST_NAMED]) + more)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        (self._folder / f"{node.gateway.id}.json").unlink(missing_ok=True)

    def _draw(self, texts: list[str]) -> None:
        if not texts or self._stream is None:
            self._erase()
            return
        line = " ".join(printable(texts[0]).split()) + f" (+{len(texts) - 1})" * (len(texts) > 1)
        room = (os.get_terminal_size(self._stream).columns or 80) - 1
        # The end says how far it is, so the start gives way.
        self._write(_BELOW.format(line if len(line) <= room else f"...{line[3 - room :]}"))
        self._is_drawn = True

    def _erase(self) -> None:
        if self._is_drawn:
            self._write(_ERASE)
            self._is_drawn = False

    def _erase_before_writes(self, writer: Any) -> None:
        write = writer.write

        def erase_and_write(text: str, **markup: bool) -> None:
            with self._lock:
                self._erase()
                write(text, **{**markup, "flush": True})

        writer.write = erase_and_write

    def _write(self, text: str) -> None:
        if self._stream is not None:
            # Nobody may be reading any more.
            with suppress(OSError):
                os.write(self._stream, text.encode())

    def _end(self) -> None:
        with self._lock:
            self._ended.set()
            self._erase()

    def _close(self) -> None:
        with self._lock:
            self._end()
            if self._stream is not None:
                os.close(self._stream)
            self._stream = None
