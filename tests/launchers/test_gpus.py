"""GPU modes of a local process, on a machine where nvidia-smi may claim GPUs that are not there."""

import os
from pathlib import Path

import pytest

from pytest_servecheck.launchers import gpus
from tests.running import run_servecheck, write_files

pytestmark = pytest.mark.skipif(any(Path("/dev").glob("nvidia*")), reason="this machine has a GPU")
NVIDIA_SMI = """#!/bin/sh
touch "$0.asked"
echo "0, GPU-first, NVIDIA A10, 550.54"
echo "1, GPU-second, NVIDIA L4, 550.54"
"""
ONE_RULE = "--servecheck-rule=protocol.all-outputs"


@pytest.fixture
def claimed_gpus(tmp_path):
    (write_files(tmp_path, {"bin/nvidia-smi": NVIDIA_SMI}) / "bin/nvidia-smi").chmod(0o755)
    return {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": None}


def test_require_fails_once_without_a_gpu(tmp_path):
    run = run_servecheck(tmp_path, ONE_RULE, "--servecheck-gpu=require")

    assert (run.exit_code, "no usable GPU" in run.output) == (1, True), run
    assert sorted(run.outcomes().values()) == ["failed", "not-run", "not-run", "not-run"]


def test_require_takes_only_the_servers_word(tmp_path, claimed_gpus):
    run = run_servecheck(tmp_path, ONE_RULE, "--servecheck-gpu=require", env=claimed_gpus)

    assert (run.exit_code, "placed no model on it" in run.output) == (1, True), run


def test_auto_reports_a_cpu_run_as_one(tmp_path, claimed_gpus):
    run = run_servecheck(tmp_path, ONE_RULE, env=claimed_gpus)

    [target] = run.report["targets"]
    assert (run.exit_code, target["device"], "gpu" in target["stack"]) == (0, "cpu", False), run
    assert "Ran on the CPU. The server was given a GPU" in run.output


def test_off_never_asks(tmp_path, claimed_gpus):
    run = run_servecheck(tmp_path, ONE_RULE, "--servecheck-gpu=off", env=claimed_gpus)

    assert (run.exit_code, run.report["targets"][0]["device"]) == (0, "cpu"), run
    assert not (tmp_path / "bin/nvidia-smi.asked").exists()


@pytest.mark.parametrize(
    ("granted", "chosen"),
    [(None, ["GPU-a", "GPU-b"]), ("1", ["1"]), ("", []), ("-1", [])],
)
def test_only_the_gpus_that_the_job_was_granted_are_used(monkeypatch, granted, chosen):
    monkeypatch.setattr(
        gpus, "host_gpus", lambda: gpus.parse_gpus("0, GPU-a, x, 1\n1, GPU-b, x, 1")
    )
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if granted is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", granted)

    assert gpus.usable_host_gpus() == chosen
