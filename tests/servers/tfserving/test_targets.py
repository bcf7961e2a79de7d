import sys
from pathlib import Path

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.launch import Site, StartOptions
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.servers.base import server_kind
from pytest_servecheck.servers.tfserving.releases import RELEASES

KIND = server_kind("tfserving")
GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
SITE = Site("/repo", "0.0.0.0", {"http": 8501, "grpc": 8500}, "", Path(), {})


def targets(folder, spec, settings=""):
    (folder / "pyproject.toml").write_text(f"[tool.servecheck]\n{settings}")
    return make_plan({"target": [spec]}, folder).targets


@pytest.mark.parametrize(
    ("spec", "settings", "images"),
    [
        ("tfserving:2.19.0", "", ["tensorflow/serving:2.19.0"]),
        ("tfserving:2.30.1-gpu", "", ["tensorflow/serving:2.30.1-gpu"]),
        ("tfserving:latest", 'image = "mirror:5000/serving"', ["mirror:5000/serving:latest"]),
        ("tfserving:2.18.1..2.19.0", 'image = "m/s:v{release}"', ["m/s:v2.18.1", "m/s:v2.19.0"]),
        (
            "tfserving:2.20.0..2.31.1",
            'image = "m"',
            [f"m:{each}" for each in (*RELEASES[RELEASES.index("2.20.0") :], "2.31.1")],
        ),
        ("tfserving:2.30.0..2.31.0", 'image = "m"', ["m:2.30.0", "m:2.31.0"]),
        ("tfserving+image:my/serving:dev", "", ["my/serving:dev"]),
    ],
)
def test_a_target_names_its_images(tmp_path, spec, settings, images):
    assert [KIND.image(each) for each in targets(tmp_path, spec, settings)] == images


@pytest.mark.parametrize(
    ("spec", "settings", "said"),
    [
        ("tfserving:2.18", "", "in full, as 2.18.1"),
        ("tfserving:2.8.0", "", "too old"),
        ("tfserving:2.19.0..2.18.0", "", "runs backwards"),
        ("tfserving:2.30", "", "in full, as 2.30.0"),
        ("tfserving:2.15.0..2.18.0", "", "two known releases"),
        ("tfserving:2.18.0..latest", "", "two known releases"),
        ("tfserving+local:2.19.1", "", "in no package"),
        ("tfserving+local:./absent", "", "is not a file"),
        ("tfserving+local:./pyproject.toml", "", "cannot be executed"),
        ("tfserving:2.19.0", 'arguments = ["--model_config_file=/m"]', "sets itself"),
    ],
)
def test_a_bad_target_is_refused_with_the_way_out(tmp_path, spec, settings, said):
    with pytest.raises(BadInput) as refusal:
        targets(tmp_path, spec, settings)

    assert said in f"{refusal.value.cause} {refusal.value.fix}"


def test_the_users_models_get_the_users_batching_and_never_ours(tmp_path):
    (target,) = targets(tmp_path, "tfserving:2.19.0", 'arguments = ["--enable_batching"]')

    spec = KIND.launch_spec(target, SITE, StartOptions(release_defaults=True), print)

    assert [each for each in spec.command if "batching" in each] == ["--enable_batching"]
    assert "--max_num_load_retries=0" in spec.added_flags
    assert spec.replaces_entrypoint


def test_a_program_starts_only_inside_its_confinement(tmp_path):
    (target,) = targets(tmp_path, f"tfserving+local:{sys.executable}")

    command = KIND.launch_spec(target, SITE, StartOptions(), print).command

    assert (Path(command[3]).name, command[5]) == ("confinement.py", "8501,8500")


@pytest.mark.parametrize(
    ("spec", "settings", "is_for_cpu"),
    [
        ("tfserving:2.19.0", "", True),
        ("tfserving:latest", 'image = "mirror:5000/serving"', True),
        ("tfserving:2.19.0-gpu", "", False),
        ("tfserving:2.19.0", 'image = "m/s:{release}-gpu"', False),
    ],
)
def test_an_image_for_the_cpu_is_not_blamed_on_the_driver(tmp_path, spec, settings, is_for_cpu):
    (target,) = targets(tmp_path, spec, settings)

    cause, fix = KIND.why_no_gpu(target)

    assert ("CPU only" in cause, f"{spec}-gpu" in fix) == (is_for_cpu, is_for_cpu)
    assert KIND.is_built_for_gpu(target) != is_for_cpu


@pytest.mark.parametrize(
    ("settings", "is_users_model", "value"),
    [("", False, "true"), ("", True, None), (f'env = {{ {GROWTH} = "false" }}', False, "false")],
)
def test_only_the_zoos_server_leaves_gpu_memory_to_others(
    tmp_path, settings, is_users_model, value
):
    (target,) = targets(tmp_path, "tfserving:2.19.0-gpu", settings)

    spec = KIND.launch_spec(target, SITE, StartOptions(release_defaults=is_users_model), print)

    assert spec.env.get(GROWTH) == value
    assert (f"{GROWTH}=true" in spec.added_flags) == (value == "true")
