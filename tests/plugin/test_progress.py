"""What a run is busy with, as a log and as a terminal get it."""

import os
import pty
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_servecheck.core.progress import current_work, open_work, working_on
from pytest_servecheck.user_models.tally import Tally
from tests.running import PYTEST, user_environment, write_files

# The test ends once the line has been seen, so nothing here depends on a time.
PROJECT = {
    "conftest.py": """
from pytest_servecheck.plugin import progress

progress._TICK_S = progress._LEAST_AGE_S = progress._LEAST_PLAIN_AGE_S = 0.02
progress._LEAST_GAP_S = progress._LONGEST_GAP_S = 0.02
""",
    "test_slow.py": """
from pathlib import Path
from pytest_servecheck.core.progress import current_work
from pytest_servecheck.core.waiting import wait_until

def test_slow(servecheck_target):
    current_work().expect(requests=2000)
    current_work().count_requests(1500)
    assert wait_until(Path("seen").exists, 60)
""",
}
LINE = rb"triton\+local:2\.51, test_slow: 1,500 of 2,000 requests, "


def watched(folder, pipe, *options):
    ours, theirs = pipe
    command = [*PYTEST, "--servecheck", "--color=no", "-k", "test_slow", *options]
    env, shown = user_environment({"TERM": "xterm"}), b""
    write_files(folder, PROJECT)
    with subprocess.Popen(command, cwd=folder, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        while not re.search(rb"passed|failed|rror", shown):
            more = os.read(ours, 1 << 16)
            assert more, shown
            if re.search(LINE, shown := shown + more):
                (folder / "seen").touch()
    os.close(ours)
    assert b"1 passed" in shown
    return shown


@pytest.mark.parametrize("options", [(), pytest.param(("-n1",), marks=pytest.mark.slow)])
def test_a_log_gets_plain_lines(tmp_path, options):
    shown = watched(tmp_path, os.pipe(), *options)

    assert re.search(rb"\nservecheck: " + LINE + rb".*\n", shown)
    assert b"\x1b" not in shown


def test_a_terminal_gets_a_line_that_is_erased_before_pytest_writes(tmp_path):
    shown = watched(tmp_path, pty.openpty())

    assert re.search(rb"\x1b\[K\x1b\[\?7l" + LINE, shown)
    # After each drawing comes another, or its erasure.
    assert set(re.findall(rb"\x1b8(\x1bD|\x1b\[J|.)", shown)) <= {b"\x1bD", b"\x1b[J"}


def test_the_time_left_follows_the_rate_of_the_requests_of_all_threads(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: now)
    now = 0
    with working_on("old", "ranker"), working_on("samples"):
        tally = Tally()
        tally.begin("model.answers", "ranker")
        current_work().expect(requests=5000)
        with ThreadPoolExecutor(4) as callers:
            list(callers.map(lambda _: tally.count_requests("ranker", 2), range(500)))
        now = 20

        [shown] = map(str, open_work())

    assert shown == "old, ranker, samples: 1,000 of 5,000 requests, about 80 s left"
    assert open_work() == []
