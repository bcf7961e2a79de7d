"""The parent of a local server: caps its memory and log, and removes it when pytest is gone.

It runs in a session of its own, so Ctrl-C or SIGKILL of pytest's group does not reach it. It reads
one JSON job from stdin, and writes one JSON line when the server ends. EOF means stop.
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
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from pytest_servecheck.launchers.leftovers import kill, memory_held, remove_shared_memory

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_TICK_S = 0.1
# Listing the family reads all of /proc, so it is done less often than measuring it.
_TICKS_PER_CENSUS = 3


def main() -> None:
    job = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Workers that outlive the server become our children, so that we still find them.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    ending: dict[str, Any] = {}
    try:
        ending = _supervise(_start(job), job)
    except OSError as error:
        ending = {"error": error.strerror}
    finally:
        # More than one round, since a process may fork while the others are killed.
        for _ in range(5):
            if not (family := psutil.Process().children(recursive=True)):
                break
            kill(family)
        remove_shared_memory(job["name"])
        shutil.rmtree(job["scratch"], ignore_errors=True)
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(ending).encode())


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
    # A crash would otherwise leave a core file of gigabytes in the user's folder.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # If memory runs out between two looks, the kernel is to pick the server and no other program.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _supervise(server: subprocess.Popen[bytes], job: dict[str, Any]) -> dict[str, Any]:
    family: list[psutil.Process] = []
    tick = 0
    while server.poll() is None:
        told_to_stop = select.select([sys.stdin], [], [], _TICK_S)[0]
        # A process that pytest forked may hold the pipe open after pytest's death.
        if told_to_stop or os.getppid() != job["owner"]:
            return {}
        if tick % _TICKS_PER_CENSUS == 0:
            family = psutil.Process().children(recursive=True)
        if memory_held(family, job["name"]) > job["memory"]:
            return {"out_of_memory": True}
        if os.fstat(sys.stderr.fileno()).st_size > job["log_bytes"]:
            return {"flooded": True}
        tick += 1
    return {"code": server.returncode}


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


if __name__ == "__main__":
    main()
