"""Sound models as projects really have them. What our own set-up lacks is never their fault."""

import shutil
from pathlib import Path

import pytest

from tests.running import write_files
from tests.servers.packaged.repositories import MLSERVER
from tests.user_models.writing import (
    assert_fails_once,
    calling,
    check_models,
    ensemble,
    failures_of,
    model,
    write_project,
)

pytestmark = pytest.mark.slow

CASES = Path(__file__).with_name("cases") / "sound"
ON_GPU = "instance_group { kind: KIND_GPU gpus: [0, 1] }"
BASICS = [f"--servecheck-rule=model.{rule}" for rule in ("files", "loads", "answers")]


def gathered(folder, *cases):
    """A model called `m` is named after its case."""
    for case in cases:
        for each in (CASES / case / "models").iterdir():
            copy = folder / "models" / (case if each.name == "m" else each.name)
            shutil.copytree(each, copy)
            for file in copy.glob("model-settings.json"):
                file.write_text(file.read_text().replace('"m"', f'"{case}"'))
    return folder


def test_they_pass_on_triton(tmp_path):
    cases = ("kind-gpu", "lengths-axis", "ragged", "scalar-input", "scalar-output", "sequence-id")

    run = check_models(gathered(tmp_path, *cases), "-k", "not (edge or saved)", "-v", timeout_s=900)

    assert run.exit_code == 0, run
    assert run.result("model.answers:kind-gpu")["moved_to_cpu"] == ["kind-gpu"]
    assert "moved_to_cpu" not in run.result("model.answers:ragged")
    assert "kind-gpu asked for a GPU, and ran on the CPU" in run.output


def test_bytes_that_are_not_text_break_no_check_on_mlserver(tmp_path):
    gathered(tmp_path, "binary-sample-crash", "hyphen-module")
    shutil.copy(CASES / "binary-sample-crash/cat.jpg", tmp_path)
    settings = (CASES / "binary-sample-crash/pyproject.toml").read_text()
    write_files(tmp_path, {"pyproject.toml": settings.replace(".m]", ".binary-sample-crash]")})

    run = check_models(tmp_path, f"--servecheck-target={MLSERVER}", timeout_s=600)

    assert run.exit_code == 0, run
    assert "Compared with grpc-raw" in run.result("model.transports:binary-sample-crash")["message"]


def test_a_guess_that_is_not_text_does_not_end_the_guessing(tmp_path):
    run = check_models(
        gathered(tmp_path, "png-guess-crash"), f"--servecheck-target={MLSERVER}", *BASICS
    )

    assert run.exit_code == 0, run


def test_a_step_may_lie_in_a_second_repository(tmp_path):
    shutil.copytree(CASES / "two-repositories", tmp_path, dirs_exist_ok=True)
    settings = tmp_path / "pyproject.toml"
    settings.write_text(settings.read_text().replace("/ABSOLUTE", str(tmp_path)))

    run = check_models(tmp_path, *BASICS)

    assert set(run.outcomes().values()) == {"passed"}, run


def test_what_the_server_lacks_is_not_run_and_the_run_still_fails(tmp_path):
    lacks = {
        "checksum-agent": "repository agent checksum",
        "custom-backend-filename": "no mine backend",
        "identity-backend": "--servecheck-target=triton:24.10",
    }

    run = check_models(gathered(tmp_path, *lacks), *BASICS)

    assert (run.exit_code, "failed" in run.outcomes().values()) == (1, False), run
    for name, says in lacks.items():
        assert says in run.result(f"model.loads:{name}")["message"]


def test_an_input_that_was_not_guessed_is_not_run_and_a_fault_still_fails(tmp_path):
    text = {"inputs": ("x STRING [1]",)}
    tested = "if not x.flat[0].startswith(b'ID-'): raise ValueError('not an order number')"
    models = {
        "orders": model(tested, **text),
        "over": ensemble("orders", **text),
        "dates": model("import datetime as d; d.date.fromisoformat(x.flat[0].decode())", **text),
        "unready": model("if not hasattr(self, 'net'): raise ValueError('no weights')", **text),
        "typo": model("import json; json.loads(x.flat[0]); y = weights", **text),
    }

    run = check_models(write_project(tmp_path, models), *BASICS[1:])

    assert run.exit_code == 1
    for name in ("orders", "over", "dates"):
        result = run.result(f"model.answers:{name}")
        assert result["outcome"] == "not-run", run
        assert f"[tool.servecheck.models.{name}]\n  samples = [" in result["message"]
        assert repr(name) in run.report["problems"][0]
    assert_fails_once(run, "unready", "answers", "no weights")
    assert_fails_once(run, "typo", "answers")


def test_a_router_is_not_blamed_for_a_broken_model_that_our_guess_named(tmp_path):
    router = calling('more["model_name"].flat[0]', inputs=("x FP32 [4]", "model_name STRING [1]"))
    router["1/model.py"] = router["1/model.py"].replace(
        "inputs=request.inputs()", 'inputs=[pb_utils.Tensor("x", x)]'
    )
    models = {"broken": model(at_load="raise KeyError(1)"), "router": router, "sound": model()}
    # In a large repository, those that take the router's tensors are tried first.
    other = model(inputs=("q FP32 [4]",), outputs=("r FP32 [4]",))
    models |= {f"another{number}": other for number in range(12)}

    run = check_models(write_project(tmp_path, models), "--servecheck-rule=model.answers:router")

    assert run.outcomes() == {"model.answers:router": "passed"}, run


def test_a_well_known_package_is_installed_unless_requirements_are_given(tmp_path):
    write_project(tmp_path, {"m": model(at_load="import yaml")})

    (warning,) = check_models(tmp_path, BASICS[1]).result("model.loads:m")["warnings"]
    write_files(tmp_path, {"pyproject.toml": '[tool.servecheck]\nrequirements = ["numpy<2"]'})
    listed = check_models(tmp_path, BASICS[1])

    assert 'requirements = ["pyyaml"]' in warning
    assert_fails_once(listed, "m", "loads", "imports yaml")


def test_only_the_lack_of_a_gpu_is_excused_in_a_model_that_was_moved(tmp_path):
    no_driver = 'raise RuntimeError("Found no NVIDIA driver on your system")'
    models = {
        "needs_one": model(at_load=no_driver, more=ON_GPU),
        "broken": model(at_load="raise KeyError('weights')", more=ON_GPU),
        "never_asked": model(at_load=no_driver),
    }

    run = check_models(write_project(tmp_path, models), *BASICS)

    assert (run.exit_code, failures_of(run, "needs_one")) == (1, []), run
    assert "cannot do without" in run.result("model.loads:needs_one")["message"]
    assert_fails_once(run, "broken", "loads", "KeyError")
    assert_fails_once(run, "never_asked", "loads")


def test_a_verdict_names_the_moved_and_hosted_steps_of_an_ensemble(tmp_path):
    write_project(tmp_path, {"step": model(more=ON_GPU), "chain": ensemble("step")})
    shutil.copytree(CASES / "kind-gpu/models/m", tmp_path / "models/net")
    write_files(tmp_path, {"models/over/1/.keep": ""})
    config = (CASES / "two-repositories/models/chain/config.pbtxt").read_text()
    write_files(tmp_path, {"models/over/config.pbtxt": config.replace('"step"', '"net"')})
    original = (tmp_path / "models/step/config.pbtxt").read_text()

    run = check_models(
        tmp_path, "--servecheck-rule=model.outputs", "--servecheck-baseline=triton+local:2.51"
    )

    assert run.report["verdicts"][0]["safe"], run
    assert "Not for the GPU that net, step asked for: on both sides" in run.output
    own = {each["case"]: each for each in run.results}
    assert (own["chain"]["moved_to_cpu"], own["chain"]["hosted"]) == (["step"], False)
    assert own["over"]["hosted"]
    assert (tmp_path / "models/step/config.pbtxt").read_text() == original
