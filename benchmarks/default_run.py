"""Time `pytest --servecheck` in an empty folder, and see whether its outcomes ever differ."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path


def run_once(folder, options):
    command = [sys.executable, "-m", "pytest", "-q", "--servecheck", "--servecheck-report=report"]
    began = time.monotonic()
    done = subprocess.run([*command, *options], cwd=folder, stdout=subprocess.PIPE, text=True)
    seconds = time.monotonic() - began
    results = json.loads(Path(folder, "report/report.json").read_bytes())["results"]
    outcomes = {(r["target"], r["rule"], r["case"], r["outcome"], r["symptom"]) for r in results}
    print(f"{seconds:6.1f} s, exit {done.returncode}: {done.stdout.splitlines()[-1]}", flush=True)
    return seconds, outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--busy", action="store_true", help="keep every core busy meanwhile")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for _ in range(os.cpu_count() * arguments.busy):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(spinner.kill)
        runs = [run_once(folder, options) for _ in range(arguments.runs)]
    seen = [outcomes for _, outcomes in runs]
    unsteady = sorted(set.union(*seen) - set.intersection(*seen), key=str)
    print(f"median {statistics.median(seconds for seconds, _ in runs):.1f} s")
    print(*unsteady or ["The outcomes are identical."], sep="\n")
    return bool(unsteady)


if __name__ == "__main__":
    sys.exit(main())
