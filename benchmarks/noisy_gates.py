"""Count the false blocks and the misses of the checks under load, beside a busy core."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from spinning import write_model
from timing import SERVECHECK, timed

_GATE = "--servecheck-baseline-models=old"
# The config is complete, and each start is then shorter.
_SETTINGS = '[tool.servecheck]\narguments = ["--disable-auto-complete-config"]'
_LIMIT = "max-ratio = { latency = 1.1 }"


@dataclass(frozen=True)
class Experiment:
    runs: int
    # Of the candidate's model.
    change: dict
    rules: tuple
    options: tuple = (_GATE,)
    settings: str = ""


EXPERIMENTS = {
    "itself": Experiment(50, {}, ("outputs", "stress", "leak", "speed")),
    "itself-limited": Experiment(10, {}, ("outputs", "speed"), settings=_LIMIT),
    "slower": Experiment(20, {"work": 1.2}, ("outputs", "speed"), settings=_LIMIT),
    "leak": Experiment(20, {"leak": 50_000}, ("leak",), options=()),
}


def run_once(experiment):
    """How it ended, and its seconds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_model(folder / "old")
        write_model(folder / "new", **experiment.change)
        (folder / "pyproject.toml").write_text(f"{_SETTINGS}\n{experiment.settings}\n")
        rules = [f"--servecheck-rule=model.{each}" for each in experiment.rules]
        options = ("--servecheck-models=new", "--servecheck-report=report", *experiment.options)
        timing = timed([*SERVECHECK, *rules, *options], folder, check=False)
        report = json.loads((folder / "report/report.json").read_bytes())
    results = report["results"]
    said = [f"{r['rule']}: {r['symptom']}" for r in results if r["outcome"] == "failed"]
    said += [f"{r['rule']} warned" for r in results if r["warnings"]]
    said += [f"{r['rule']} did not run" for r in results if r["outcome"] == "not-run"]
    for speed in (each["speed"] for each in results if "speed" in each):
        ratios = (f"{each['low']:.2f} to {each['high']:.2f}" for each in speed["ratios"])
        print(f"  {speed['starts']} starts, {speed['rounds']} rounds: {', '.join(ratios)}")
    return ", ".join(["passed" if report["passed"] else "failed", *said]), timing.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=EXPERIMENTS, help=", ".join(EXPERIMENTS))
    parser.add_argument("--runs", type=int)
    given = parser.parse_args()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for name in given.experiments:
                ends = []
                for _ in range(given.runs or EXPERIMENTS[name].runs):
                    ends.append(run_once(EXPERIMENTS[name]))
                    print(f"  {name}: {ends[-1][0]} in {ends[-1][1]:.0f} s", flush=True)
                seconds = statistics.median(each for _, each in ends)
                print(f"{name}: {dict(Counter(end for end, _ in ends))}, median {seconds:.0f} s")
        finally:
            busy.kill()


if __name__ == "__main__":
    main()
