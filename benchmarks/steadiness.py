"""Repeat the default run with every core kept busy, and see whether its outcomes ever differ."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from timing import SERVECHECK, outcomes, summary, timed


def run_once(folder, options):
    timing = timed([*SERVECHECK, "--servecheck-report=report", *options], folder, check=False)
    print(timing.output.partition("= FAILURES =")[2] or timing.output.splitlines()[-1], flush=True)
    return timing, outcomes(Path(folder, "report"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--runs", type=int, default=20)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for _ in range(os.cpu_count()):
            # A server has a session of its own, and Linux may share the cores out by session.
            spin = [sys.executable, "-c", "while 1: pass"]
            spinner = stack.enter_context(subprocess.Popen(spin, start_new_session=True))
            stack.callback(spinner.kill)
        timings, seen = zip(
            *(run_once(folder, options) for _ in range(arguments.runs)), strict=True
        )
    unsteady = sorted(set.union(*seen) - set.intersection(*seen), key=str)
    print(summary(timings))
    print(*unsteady or [f"The {len(seen[0])} outcomes are identical."], sep="\n")
    return bool(unsteady)


if __name__ == "__main__":
    sys.exit(main())
