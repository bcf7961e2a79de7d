"""Against a Triton with its own backends: SERVECHECK_TRITON_BIN or SERVECHECK_TRITON_IMAGE."""

import os
import re
from pathlib import Path

import pytest

from pytest_servecheck.servers.triton.releases import release_of_server
from tests.diagnosis.test_release_rules import CASES
from tests.running import run_servecheck
from tests.user_models.writing import model, write_project

PROGRAM, IMAGE = (os.environ.get(f"SERVECHECK_TRITON_{each}") for each in ("BIN", "IMAGE"))
SPECS = {
    "process": PROGRAM and f"triton+local:{Path(PROGRAM).absolute()}",
    "container": IMAGE and f"triton+image:{IMAGE}",
}


@pytest.fixture(params=SPECS)
def target(request):
    if not SPECS[request.param]:
        pytest.skip("needs SERVECHECK_TRITON_BIN or SERVECHECK_TRITON_IMAGE")
    return f"--servecheck-target={SPECS[request.param]}"


def release_in(run):
    return release_of_server(run.report["targets"][-1]["version"]).tag


def test_the_whole_suite_passes_on_its_own_backends(tmp_path, target):
    run = run_servecheck(tmp_path, target, timeout_s=1800)

    assert run.exit_code == 0, run
    assert not any(each["hosted"] for each in run.results)
    exercised = {each["rule"] for each in run.results if each["exercised"]}
    assert {"dlpack.shm-region-offset", "lifecycle.dead-worker"} <= exercised
    assert run.result("loading.format-answers:onnx-dense")["outcome"] == "passed"


def test_it_refuses_what_inspect_says_of_its_release(tmp_path, target):
    # The server gets a copy of each model, which has no links and nothing above it.
    cases = {name: case for name, case in CASES.items() if not re.search("linked|above", name)}
    names = {}
    for case, (make, _, _) in cases.items():
        folder = make(tmp_path / case)
        names[case] = f"{case}-{folder.name}"
        (tmp_path / "models").mkdir(exist_ok=True)
        folder.rename(tmp_path / "models" / names[case])

    run = run_servecheck(
        tmp_path, target, "--servecheck-models=models", "--servecheck-rule=model.loads"
    )

    refused = {each["model"] for each in run.results if each["outcome"] != "passed"}
    due = {names[case] for case, (*_, first) in cases.items() if release_in(run) >= (first or "z")}
    assert refused == due, run


def test_a_gate_reports_the_limit_on_json(tmp_path, target):
    images = model(
        'return {"y": x.mean(axis=(2, 3))}',
        inputs=("x FP32 [3, 224, 224]",),
        outputs=("y FP32 [3]",),
        batch=32,
    )
    write_project(tmp_path, {"images": images})
    rules = [f"--servecheck-rule=model.{each}" for each in ("largest-request", "outputs")]
    baseline = "--servecheck-baseline=triton+local:2.51"

    run = run_servecheck(tmp_path, target, baseline, "--servecheck-models=models", *rules)

    [verdict] = run.report["verdicts"]
    assert verdict["safe"], run
    is_reported = any("--http-max-input-size" in each for each in verdict["warnings"])
    assert is_reported == (release_in(run) >= "25.06")
