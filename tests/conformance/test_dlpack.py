"""The dlpack area on real Triton: its outcomes, its words, and what it leaves behind."""

import signal
from pathlib import Path

import pytest

from pytest_servecheck.core.waiting import wait_until
from tests.running import run_pytest, run_servecheck, write_files

KILLED_WITH_A_REGION = """
import os, pathlib, signal
from pytest_servecheck.conformance.dlpack.regions import block

def test_dies(servecheck_server):
    with block(servecheck_server, servecheck_server.http) as region:
        region.register(256).require_ok()
        (file,) = pathlib.Path("/dev/shm").glob(f"*{region.name}")
        pathlib.Path("block.txt").write_text(str(file))
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.matrix
def test_the_area_tells_the_truth_about_the_default_release(tmp_path):
    run = run_servecheck(tmp_path, "--servecheck-only=dlpack", "--servecheck-gpu=off", "-v")

    assert run.exit_code == 0, run

    crop = run.result("dlpack.empty-accepted:1x3x0x8")
    assert (crop["outcome"], crop["model"]) == ("known", "dlpack_roundtrip")
    assert "DLPack tensor is not contiguous" in crop["message"]
    assert "Cause     Likely: axis 2 has size 0" in crop["message"]
    assert "axis 3 has size 0" in run.result("dlpack.crop-pipeline:no-width")["message"]
    assert run.result("dlpack.empty-accepted:0x3")["outcome"] == "passed"

    stepped = run.result("dlpack.strided-right-or-refused:stepped-FP32")
    assert (stepped["outcome"], stepped["symptom"]) == ("known", "wrong values")
    assert "expected  [1.0, 3.0, 5.0, 7.0]" in stepped["message"]
    assert "received  [1.0, 2.0, 3.0, 4.0]" in stepped["message"]

    summary = run.output.partition("Known defects:")[2].splitlines()
    assert any('"not contiguous"' in line and "axis 2 has size 0" in line for line in summary)
    assert any("x[::2]" in line and "wrong values" in line for line in summary)

    for check, way_out in {
        "dlpack.framework-accepted:torch-capsule": "--servecheck-frameworks=onnx,torch",
        "dlpack.framework-reads:tensorflow-BOOL": "--servecheck-frameworks=onnx,tensorflow",
        "dlpack.framework-views:cupy-stepped": "--servecheck-gpu=require",
        "dlpack.gpu-stream": "--servecheck-gpu=require",
    }.items():
        assert run.result(check)["outcome"] == "not-run"
        assert way_out in run.result(check)["message"]


def test_no_region_outlives_a_killed_run(tmp_path):
    write_files(tmp_path, {"test_dies.py": KILLED_WITH_A_REGION})

    run = run_pytest(tmp_path, "--servecheck", "--servecheck-gpu=off", "-k", "test_dies")

    assert run.exit_code == -signal.SIGKILL, run
    assert wait_until(lambda: not Path((tmp_path / "block.txt").read_text()).exists(), 50)


@pytest.mark.frameworks
@pytest.mark.matrix
def test_real_torch_and_tensorflow_meet_the_same_defects(tmp_path):
    rules = [
        f"--servecheck-rule=dlpack.framework-{name}" for name in ("accepted", "views", "reads")
    ]
    everything = "--servecheck-frameworks=onnx,torch,tensorflow,paddle"

    run = run_servecheck(tmp_path, everything, "--servecheck-gpu=off", *rules, timeout_s=1500)

    assert run.exit_code == 0, run
    on_cpu = {
        check: outcome
        for check, outcome in run.outcomes().items()
        if "cuda" not in check and "cupy" not in check
    }
    assert len(on_cpu) == 22
    assert {check: outcome for check, outcome in on_cpu.items() if outcome != "passed"} == {
        "dlpack.framework-views:torch-1x3x0x8": "known",
        "dlpack.framework-views:torch-stepped": "known",
    }
