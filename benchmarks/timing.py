"""Run a command as a user would, and time it."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

import psutil

HERE = Path(__file__).parent.resolve()
SERVECHECK = (sys.executable, "-m", "pytest", "-q", "--servecheck")
# An installed package has its bytecode. This folder has the plugins that record a run.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(HERE)}
_LONGEST_S, _LOOK_EVERY_S = 3600, 0.25


@dataclass(frozen=True)
class Timing:
    seconds: float
    # Of the whole machine, so that servers and containers count. It must be otherwise idle.
    cpu_seconds: float
    output: str
    # The most that the command's own process held, and the processor time that it took.
    peak_bytes: int
    own_cpu_seconds: float

    def __str__(self):
        busy = self.cpu_seconds / self.seconds / os.cpu_count()
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU, cores {busy:.0%} busy)"


def timed(command, folder, *, check=True):
    began, busy = time.monotonic(), _busy_seconds()
    words, streams = [str(part) for part in command], {"stderr": subprocess.STDOUT, "text": True}
    with (
        subprocess.Popen(words, cwd=folder, env=ENVIRONMENT, stdout=PIPE, **streams) as process,
        ThreadPoolExecutor(1) as thread,
    ):
        reading, peak, own = thread.submit(process.communicate, timeout=_LONGEST_S), 0, 0
        while wait([reading], _LOOK_EVERY_S).not_done:
            with suppress(OSError, psutil.Error, TypeError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
                own = sum(psutil.Process(process.pid).cpu_times()[:2])
        process.kill()
    output = reading.result()[0]
    if check and process.returncode:
        sys.exit(f"{output[-4000:]}\nA run that fails is not timed: {command}")
    return Timing(time.monotonic() - began, _busy_seconds() - busy, output, peak, own)


def median(timings):
    middle = statistics.median_low(each.seconds for each in timings)
    return next(each for each in timings if each.seconds == middle)


def summary(timings):
    seconds = sorted(each.seconds for each in timings)
    return f"{median(timings)}, from {seconds[0]:.1f} to {seconds[-1]:.1f} s"


def outcomes(report_folder):
    results = json.loads(Path(report_folder, "report.json").read_bytes())["results"]
    return {(r["target"], r["rule"], r["case"], r["outcome"], r["symptom"]) for r in results}


def _busy_seconds():
    spent = psutil.cpu_times()
    return sum(getattr(spent, kind, 0) for kind in ("user", "nice", "system", "irq", "softirq"))
