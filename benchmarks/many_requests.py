"""Time a gate on 10,000 and on 100,000 requests, of which one changed, and watch the memory."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from many_models import FILES
from timing import SERVECHECK, timed

COMMAND = (
    *(*SERVECHECK, "--servecheck-stress=0"),
    *("--servecheck-models=new", "--servecheck-only=model", "--servecheck-report=report"),
    *("--servecheck-baseline=triton+local:2.51", "--servecheck-baseline-models=old"),
)


def write_project(folder, count):
    """Returns the line of the request that the new model answers differently."""
    line = count * 9 // 10
    for side, answer in (("old", "2 * x"), ("new", f"2 * x * (x[:, :1] != {line})")):
        for name, text in FILES.items():
            file = folder / side / "m" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text.replace("2 * x", answer))
    (folder / "pyproject.toml").write_text('[tool.servecheck.models.m]\nsamples = "log.jsonl"\n')
    with (folder / "log.jsonl").open("w") as log:
        log.writelines(f'{{"x": {[n, n % 7, 0.5, -1]}}}\n' for n in range(1, count + 1))
    return line


def measure(count):
    """The timing, pytest's own CPU seconds and peak resident MiB, and the MiB of the recordings."""
    with tempfile.TemporaryDirectory() as name:
        line = write_project(folder := Path(name), count)
        run = timed(COMMAND, folder, check=False)
        results = json.loads((folder / "report/report.json").read_bytes())["results"]
        found = [each["by_request"] for each in results if "by_request" in each]
        seen = [(each["compared"], [worst["origin"] for worst in each["worst"]]) for each in found]
        if seen != [(count, [f"log.jsonl, line {line}"])]:
            sys.exit(f"{run.output[-4000:]}\nThe changed request was not found: {seen}")
        saved = sum(each.stat().st_size for each in folder.glob("report/recordings/*"))
    return run, run.own_cpu_seconds, run.peak_bytes / 2**20, saved / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 100_000])
    figures = []
    for count in parser.parse_args().counts:
        timing, cpu, peak, saved = measure(count)
        print(f"{count:,} requests: {timing}")
        print(f"  pytest: {cpu:.0f} s of CPU, {peak:.0f} MiB; saved {saved:.1f} MiB", flush=True)
        figures.append((timing.seconds, cpu, peak))
    seconds, cpu, peak = (last / first for first, last in zip(figures[0], figures[-1], strict=True))
    print(f"{seconds:.1f} times as long, {cpu:.1f} times pytest's CPU, {peak:.2f} times its memory")


if __name__ == "__main__":
    main()
