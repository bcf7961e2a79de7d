"""The parent of a local server: caps it, relays to it, and removes it when pytest is gone.

It runs in a session of its own, so Ctrl-C or SIGKILL of pytest's group does not reach it. It reads
one JSON job from stdin, and writes one JSON line when the server ends. A further line means stop,
and EOF that pytest is gone.
"""

from __future__ import annotations

import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from pytest_servecheck.core.relay import LOOPBACK, dial, listen
from pytest_servecheck.launchers.descendants import DescendantTracker
from pytest_servecheck.launchers.leaked_folders import LeakedFolderTracker, remove_leaked_folders
from pytest_servecheck.launchers.leftovers import (
    kill,
    largest_server,
    memory_held,
    remove_shared_memory,
)
from pytest_servecheck.launchers.memory import Machine
from pytest_servecheck.launchers.same_user import relay_for_this_user

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_TICK_S = 0.1
_TIDYING_S = 15
_MACHINE = Machine()


def main() -> None:
    job = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Workers that outlive the server become our children, so that we still find them.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    report: dict[str, Any] = {}
    try:
        report = _supervise(job)
    except OSError as error:
        report = {"error": error.strerror}
    finally:
        # More than one round, since a process may fork while the others are killed.
        for _ in range(5):
            if not (alive := psutil.Process().children(recursive=True)):
                break
            kill(alive)
        remove_shared_memory(job["name"])
        remove_leaked_folders(Path(job["scratch"]))
        # Otherwise pytest does it, and keeps the large files for its next server.
        if "orphaned" in report:
            for folder in (*job["model_folders"], job["scratch"]):
                shutil.rmtree(folder, ignore_errors=True)
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(report).encode())


def _start(job: dict[str, Any]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        job["command"],
        env=job["env"],
        cwd=job["cwd"],
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        # Triton may kill its own process group when a stub dies, which must spare the watchdog.
        start_new_session=True,
        preexec_fn=_prepare_server,
    )


def _prepare_server() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # A crash would otherwise leave a core file of gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # If memory runs out between two looks, the kernel is to pick the server and no other program.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _supervise(job: dict[str, Any]) -> dict[str, Any]:
    tree, leaks = (
        DescendantTracker(),
        LeakedFolderTracker(job["leaked_folders"], Path(job["scratch"])),
    )
    listeners = {path: listen((LOOPBACK, port)) for path, port in job["relays"].items()}
    server = _start(job)
    # Only now, since a process with threads cannot safely fork.
    for path, listener in listeners.items():
        relay_for_this_user(listener, partial(dial, path))
    while server.poll() is None:
        said = sys.stdin.readline() if select.select([sys.stdin], [], [], _TICK_S)[0] else None
        leaks.look(server.pid)
        # A process that pytest forked may hold the pipe open after pytest's death.
        if said is not None or os.getppid() != job["owner"]:
            # Without pytest, nothing else would let the models run their finalize().
            if not said or leaks.are_unknown:
                _let_tidy_up(server, tree, job)
            return {} if said else {"orphaned": True}
        if passed := _limit_passed(tree, job):
            return {passed: True}
    return {"code": server.returncode}


def _limit_passed(tree: DescendantTracker, job: dict[str, Any]) -> str | None:
    held = memory_held(tree.below(os.getpid()), job["name"])
    if held > job["memory"]:
        return "out_of_memory"
    # Servers that run at once share the machine. A fixed share for each would fail a large model.
    if _MACHINE.is_running_out(held) and largest_server() == job["name"]:
        return "machine_full"
    return "flooded" if os.fstat(sys.stderr.fileno()).st_size > job["log_bytes"] else None


def _let_tidy_up(
    server: subprocess.Popen[bytes], tree: DescendantTracker, job: dict[str, Any]
) -> None:
    server.terminate()
    deadline = time.monotonic() + _TIDYING_S
    while server.poll() is None and time.monotonic() < deadline and not _limit_passed(tree, job):
        time.sleep(_TICK_S)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


if __name__ == "__main__":
    main()
