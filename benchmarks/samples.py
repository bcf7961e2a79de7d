"""What samples add to a run with a report, against a tritonclient loop that sends each once.

The loop reads the same files, and reaches its server without a relay.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton
from many_models import FILES
from timing import SERVECHECK, timed

from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.harness.boot import RunContext
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.launchers.run_folder import RunFolder

RUN = (
    *(*SERVECHECK, "--servecheck-stress=0", "--servecheck-models=models"),
    *("--servecheck-only=model", "--servecheck-report=report"),
)
GATE = (*RUN, "--servecheck-baseline=triton+local:2.51", "--servecheck-baseline-models=models")
LARGE = 10_000_000


def write_project(folder, count=1, values=4, is_fixed=False):
    """A model that answers with up to four values, and `count` samples of so many."""
    for name, text in FILES.items():
        file = folder / "models/m" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        text = text.replace("2 * x", "2 * x[:, :4]").replace("size: 4", "size: 1")
        text = text.replace("[4]", f"[{values if is_fixed else -1}]", 1)
        file.write_text(text.replace("[4]", "[-1]"))
    random = np.random.default_rng(0)
    if values < 1000:
        sample = folder / "log.jsonl"
        rows = random.random((count, values)).round(4).tolist()
        sample.write_text("".join(f"{json.dumps({'x': row})}\n" for row in rows))
    else:
        np.save(sample := folder / "large.npy", random.random(values, np.float32))
    (folder / "pyproject.toml").write_text(f'[tool.servecheck.models.m]\nsamples = "{sample.name}"')
    return sample


def bare_loop(client, sample):
    began = time.monotonic()
    if sample.suffix == ".npy":
        rows = [np.load(sample)]
    else:
        rows = (np.float32(json.loads(line)["x"]) for line in sample.read_text().splitlines())
    for row in rows:
        tensor = triton.InferInput("x", [1, row.size], "FP32")
        tensor.set_data_from_numpy(row[None])
        client.infer("m", [tensor]).as_numpy("y")
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    projects = {
        "one": {},
        "1,000 more": {"count": 1001},
        "10,000 more": {"count": 10_001},
        "40 MB": {"values": LARGE},
    }
    with tempfile.TemporaryDirectory() as name, closing(RunFolder.create()) as run:
        folders = {label: Path(name, str(n)) for n, label in enumerate(projects)}
        samples = {label: write_project(folders[label], **how) for label, how in projects.items()}
        plan = make_plan({"gpu": "off"}, Path(name))
        ours, theirs = ({label: [] for label in projects} for _ in range(2))
        with closing(Pool(plan.settings, RunContext(run, 0, print))) as pool:
            server = pool.start_own(plan.targets[0], StartOptions(release_defaults=True))
            server.load(folders["one"] / "models/m")
            client = triton.InferenceServerClient(f"unix:{server.spec.hidden_at['grpc']}")
            bare_loop(client, samples["40 MB"])
            timed(RUN, folders["one"])
            for label in [*projects] * runs:
                ours[label].append(timed(RUN, folders[label]).seconds)
                theirs[label].append(bare_loop(client, samples[label]))
        for label in list(projects)[1:]:
            # Each against the run of the same turn, since the machine's speed drifts.
            added = statistics.median(a - b for a, b in zip(ours[label], ours["one"], strict=True))
            floor = statistics.median(theirs[label])
            print(f"{label}: {added:.2f} s against {floor:.2f} s, {added / floor:.1f} times")
        print(f"a run with one sample: {statistics.median(ours['one']):.1f} s")
        write_project(fixed := Path(name, "fixed"), values=LARGE, is_fixed=True)
        for label, folder in (("variable", folders["40 MB"]), ("fixed", fixed)):
            gate = timed(GATE, folder)
            print(f"a gate on 40 MB, {label} shape: {gate}, {gate.peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
