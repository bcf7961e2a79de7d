"""Run a command as a user would, and time it."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent.resolve()
SERVECHECK = (sys.executable, "-m", "pytest", "-q", "--servecheck")
# An installed package has its bytecode. This folder has the plugins that record a run.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(HERE)}
_LONGEST_S = 3600


@dataclass(frozen=True)
class Timing:
    seconds: float
    # Of the whole machine, so that servers and containers count. It must be otherwise idle.
    cpu_seconds: float
    output: str

    def __str__(self):
        busy = self.cpu_seconds / self.seconds / os.cpu_count()
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU, cores {busy:.0%} busy)"


def timed(command, folder, *, check=True):
    began, busy = time.monotonic(), _busy_seconds()
    done = subprocess.run(
        [str(part) for part in command],
        cwd=folder,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=_LONGEST_S,
    )
    if check and done.returncode:
        sys.exit(f"{done.stdout[-4000:]}\nA run that fails is not timed: {command}")
    return Timing(time.monotonic() - began, _busy_seconds() - busy, done.stdout)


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
