"""Which GPUs a real server is offered, on a machine where only nvidia-smi has any."""

import os
from pathlib import Path

import pytest

from pytest_servecheck.core.launch import GpuWish
from pytest_servecheck.launchers import gpus
from pytest_servecheck.launchers.base import GpuRefused
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.servers.triton.config_file import read_config
from pytest_servecheck.servers.triton.layout import layout
from pytest_servecheck.servers.triton.wanted_gpus import gpus_wanted
from tests.running import PROJECT, write_files
from tests.user_models.writing import check_models, ensemble, model, write_project

LISTED = "0, GPU-a1, NVIDIA A10, 550\n1, GPU-b1, NVIDIA L4, 550\n2, GPU-c1, NVIDIA L4, 550"
DEVICE_IDS = 'parameters { key: "gpu_device_ids" value { string_value: "%s" } }'
BASICS = [f"--servecheck-rule=model.{rule}" for rule in ("loads", "answers", "together")]
without_hardware = pytest.mark.skipif(any(Path("/dev").glob("nvidia*")), reason="there is a GPU")


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setattr(gpus, "host_gpus", lambda: gpus.parse_gpus(LISTED))


@pytest.mark.parametrize(
    ("wish", "by_worker"),
    [
        (GpuWish(), "a b c d e a"),
        (GpuWish(2), "ab cd ab"),
        (GpuWish(3), "abc abc"),
        (GpuWish(9), "abcde abcde"),
        (GpuWish(takes_all=True), "abcde abcde"),
    ],
)
def test_each_worker_gets_what_is_wished_for(wish, by_worker):
    for worker, chosen in enumerate(by_worker.split()):
        assert gpus.gpus_for_worker("abcde", wish, worker) == list(chosen)


def test_the_setting_is_read_as_nvidia_smi_numbers_them(three_gpus):
    assert gpus.named_host_gpus(["2", "GPU-a", "MIG-x"]) == ["GPU-c1", "GPU-a1", "MIG-x"]
    with pytest.raises(GpuRefused, match="names GPU 3, and this machine has only these: 0, 1, 2"):
        gpus.named_host_gpus(["0", "3"])


def test_the_report_names_each_kind_that_the_server_has():
    described = gpus.describe_gpus(gpus.parse_gpus(LISTED), ["GPU-a1", "GPU-c1"])

    assert described == {"gpu": "NVIDIA A10 and NVIDIA L4", "driver": "550"}


@pytest.mark.parametrize(
    ("config", "wish"),
    [
        ("", GpuWish()),
        ("not a config", GpuWish()),
        ("instance_group { kind: KIND_GPU count: 4 }", GpuWish()),
        ("instance_group [{ kind: KIND_GPU gpus: [2] }, { gpus: [0, 1] }]", GpuWish(3)),
        ("instance_group { kind: KIND_GPU gpus: [-1] }", GpuWish()),
        ("instance_group { kind: KIND_CPU gpus: [1] }", GpuWish()),
        ("instance_group { kind: KIND_MODEL }", GpuWish(takes_all=True)),
        (DEVICE_IDS % "0,1;2, 3", GpuWish(4)),
        (DEVICE_IDS % "${ids_2}", GpuWish()),
    ],
)
def test_what_a_config_asks_for(tmp_path, config, wish):
    assert gpus_wanted(write_files(tmp_path, {"config.pbtxt": config})) == wish


def test_a_zoo_model_stays_on_one_gpu(tmp_path):
    (tmp_path / "config.pbtxt").write_bytes(layout(ADD_SUB, gpu=True)["config.pbtxt"])

    [group] = read_config(tmp_path / "config.pbtxt").instance_group

    assert (group.kind, list(group.gpus)) == (group.KIND_GPU, [0])


def needing(visible, config=""):
    at_load = f"""
        seen = os.environ["CUDA_VISIBLE_DEVICES"]
        assert seen.startswith({visible!r}), seen
    """
    return model(at_load=at_load, more=config)


def run_on_claimed_gpus(folder, *options):
    write_files(folder, {"bin/nvidia-smi": f"#!/bin/sh\necho '{LISTED}'\n"})
    (folder / "bin/nvidia-smi").chmod(0o755)
    env = {
        "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
        "CUDA_VISIBLE_DEVICES": None,
        "PYTHONPATH": PROJECT,
    }
    pretend = ("-p", "tests.launchers.pretend_gpu", "--servecheck-gpu=require")
    return check_models(folder, *pretend, *BASICS, *options, env=env)


@without_hardware
@pytest.mark.slow
def test_a_server_gets_the_gpus_of_its_models_and_of_their_steps(tmp_path):
    models = {
        # With no real GPU, the server would refuse a list in instance_group.
        "pair": needing("GPU-a1,GPU-b1", DEVICE_IDS % "0,1"),
        "chain": ensemble("pair"),
        "placing_itself": needing("GPU-a1,GPU-b1,GPU-c1", "instance_group { kind: KIND_MODEL }"),
        "fourth": needing("", "instance_group { kind: KIND_GPU gpus: [3] }"),
    }

    run = run_on_claimed_gpus(write_project(tmp_path, models))

    unpassed = {name: outcome for name, outcome in run.outcomes().items() if outcome != "passed"}
    assert unpassed == dict.fromkeys(["model.loads:fourth", "model.answers:fourth"], "not-run"), run
    assert run.exit_code == 1
    said = run.result("model.loads:fourth")["message"]
    assert "names GPU 3, and the server can have only 3" in said
    assert "driver" not in said


@without_hardware
@pytest.mark.slow
def test_a_server_gets_all_the_gpus_of_the_setting(tmp_path):
    write_project(tmp_path, {"plain": needing("GPU-c1,GPU-a1")}, "gpus = [2, 0]")

    run = run_on_claimed_gpus(tmp_path)

    assert (run.exit_code, set(run.outcomes().values())) == (0, {"passed"}), run
