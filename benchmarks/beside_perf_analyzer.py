"""Hold our throughput and p95 against perf_analyzer's, in turns on one server.

perf_analyzer needs Debian's libb64-0d.
"""

import csv
import json
import os
import statistics
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from spinning import write_model
from timing import SERVECHECK, timed
from uv import find_uv_bin

from pytest_servecheck.harness.boot import RunContext
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.launchers.run_folder import RunFolder

# The last client whose wheel has the program, and the library that it is linked to.
_PACKAGES = ("tritonclient==2.41.1", "nvidia-cuda-runtime-cu12")
_TURNS, _SECONDS = 7, 2


def install(folder):
    command = [find_uv_bin(), "pip", "install", "-q", "--no-deps", f"--target={folder}"]
    subprocess.run([*command, *_PACKAGES], check=True)
    os.environ["LD_LIBRARY_PATH"] = str(folder / "nvidia/cuda_runtime/lib")
    return next(folder.rglob("perf_analyzer"))


def theirs(program, address, callers, folder):
    options = ("-m", "m", "-u", address, f"--concurrency-range={callers}", "-f", folder / "out.csv")
    # It reports the last three windows, and here takes any three for stable.
    window = (f"--measurement-interval={_SECONDS * 1000 // 3}", "--stability-percentage=999")
    subprocess.run([program, *options, *window], check=True, stdout=subprocess.PIPE, timeout=60)
    [row] = csv.DictReader((folder / "out.csv").read_text().splitlines())
    return float(row["Inferences/Second"]), float(row["p95 latency"]) / 1e6


def ours(address, callers, folder):
    (folder / "pyproject.toml").write_text(
        f'[tool.servecheck]\ntarget = "triton+url:http://{address}"\nallow = "stress"\npace = 0\n'
        f"models.m.stress = {{ callers = {callers}, seconds = {_SECONDS} }}\n"
    )
    timed([*SERVECHECK, "--servecheck-rule=model.stress", "--servecheck-report=report"], folder)
    [result] = json.loads((folder / "report/report.json").read_bytes())["results"]
    return result["stress"]["throughput"], result["stress"]["p95"]


def compare(program, address, callers, folder):
    turns = [
        (ours(address, callers, folder), theirs(program, address, callers, folder))
        for _ in range(_TURNS)
    ]
    for at, (name, scale) in enumerate((("answers/s", 1), ("p95 in ms", 1e3))):
        we, they = (statistics.median(turn[side][at] for turn in turns) for side in (0, 1))
        ratio = statistics.median(one[at] / other[at] for one, other in turns)
        print(f"{callers} callers, {name}: {we * scale:.1f} and {they * scale:.1f}, {ratio:.2f}")


def main():
    with tempfile.TemporaryDirectory() as name, closing(RunFolder.create()) as run:
        program = install((folder := Path(name)) / "packages")
        write_model(folder / "models")
        (project := folder / "project").mkdir()
        plan = make_plan({"gpu": "off"}, folder)
        with closing(Pool(plan.settings, RunContext(run, 0, print))) as pool:
            server = pool.shared(plan.targets[0])
            server.load(folder / "models/m")
            endpoint = server.endpoints["http"]
            for callers in (1, 8):
                compare(program, f"{endpoint.host}:{endpoint.port}", callers, project)


if __name__ == "__main__":
    main()
