"""No false alarm on real models that have no settings but a `config.pbtxt`, and no false pass."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.environments.installer import python_environment
from pytest_servecheck.environments.interpreters import find_interpreter
from pytest_servecheck.gate.drift import DriftMeter
from pytest_servecheck.gate.pairing import pair_outputs, read_calls
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.servers.triton.frameworks import requirements_for
from pytest_servecheck.servers.triton.wheels import WHEELS
from tests.running import run_command, run_servecheck
from tests.user_models.real_models import BUILDERS
from tests.user_models.writing import check_models, outcomes_of

pytestmark = [pytest.mark.frameworks, pytest.mark.matrix]

ONNX_MODELS = ("minilm", "resnet18_onnx", "detr")
OLDER_RUNTIME = "onnxruntime==1.23.2"
ONE_THREAD = 'parameters { key: "intra_op_thread_count" value: { string_value: "1" } }\n'
UNOPTIMISED = "optimization { graph { level: 2 } }\n"
# By name: a requirement, what is added to each config, and a factor for the largest batch.
HARMLESS = {
    "older-runtime": (OLDER_RUNTIME, "", 1),
    "one-thread": ("", ONE_THREAD, 1),
    "basic-optimisations": ("", "optimization { graph { level: -1 } }\n", 1),
    "all-at-once": (OLDER_RUNTIME, ONE_THREAD + UNOPTIMISED, 2),
}


def exporters():
    """What the servers get, so that they can read the exports. timm brings the Hub's client."""
    python = find_interpreter(WHEELS["2.51.0"].pythons, None)
    more = ["timm==1.0.32", "transformers==5.27.1", "onnx==1.24.0", "onnxscript"]
    return python, requirements_for(["torch", "tensorflow"], more, python.version)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    python = python_environment(*exporters(), print) / "bin/python"
    script = Path(__file__).with_name("real_models.py")
    for name in BUILDERS:
        built = run_command(folder, [python, script, "models", name], timeout_s=1200)
        assert built.exit_code == 0, built
    return folder


def test_real_models_pass(exported):
    run = check_models(exported, "--servecheck-stress=2", timeout_s=2400)

    assert run.exit_code == 0, run
    for name in BUILDERS:
        outcomes = outcomes_of(run, name)
        assert outcomes.pop("expected") == "not-run"
        unset = ("reference", "hidden-batch", "limits", "speed")
        for rule in (*unset, *["padding"] * (name != "minilm")):
            assert outcomes.pop(rule) in ("unsupported", "passed")
        assert set(outcomes.values()) == {"passed"}, (name, outcomes)
    assert run.result("model.together")["message"] == "5 of 5 models answered."
    assert [each["warnings"] for each in run.results if each["warnings"]] == []


@pytest.fixture(scope="module")
def gated(exported, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("gated"), ""
    for target, (requirement, more, factor) in {"today": ("", "", 1), **HARMLESS}.items():
        for name in ONNX_MODELS:
            source, own = exported / "models" / name, folder / target / name
            shutil.copytree(source / "1", own / "1", copy_function=os.link)
            start, limit, rest = (source / "config.pbtxt").read_text().partition("max_batch_size: ")
            (own / "config.pbtxt").write_text(
                f"{start}{limit}{int(rest[0]) * factor}{rest[1:]}{more}"
            )
        settings += (
            f'[tool.servecheck.targets.{target}]\nspec = "triton+local:2.51"\n'
            f'model-repository = "{target}"\nrequirements = {[requirement] * bool(requirement)}\n'
        )
    (folder / "pyproject.toml").write_text(settings)
    sides = ["--servecheck-baseline=today", *(f"--servecheck-target={each}" for each in HARMLESS)]
    rules = (f"--servecheck-rule=model.{each}" for each in ("outputs", "batch-rows", "concurrent"))
    return folder, run_servecheck(folder, *sides, *rules, timeout_s=3000, report="report")


def test_harmless_changes_are_safe(gated):
    _, run = gated

    verdicts = [(each["safe"], each["models_compared"]) for each in run.report["verdicts"]]
    assert verdicts == [(True, 3)] * len(HARMLESS), run
    assert {each["outcome"] for each in run.results} == {"passed"}
    for name in ONNX_MODELS:
        drifts = run.result(f"model.outputs:{name}", "all-at-once")["drift"]
        assert all(each["differing"] for each in drifts), "The change did not even round."


@pytest.mark.parametrize("name", ONNX_MODELS)
def test_a_shift_of_one_percent_in_any_column_blocks(gated, name):
    """It is planted in what the server answered after all of the harmless changes."""
    folder, run = gated
    sides = [
        Recording.model_validate(run.result(f"model.outputs:{name}", target)["recording"])
        for target in ("today", "all-at-once")
    ]
    before, after = (read_calls(each, folder / "report/recordings") for each in sides)
    by_output, _ = pair_outputs([(before[key], after[key]) for key in before], *sides)

    missed = []
    for output, pairs in by_output.items():
        for column in range(pairs[0].old.shape[-1]):
            shifted = [replace(each, new=each.new.copy()) for each in pairs]
            for each in shifted:
                each.new[..., column] *= 1.01 if column % 2 else 0.99
            drift = DriftMeter(output, shifted, ModelSettings(), "cpu", batched=True).measure(0)
            if not (drift.drifted and f", {column}]" in "".join(drift.columns)):
                missed.append((output, column, drift.drifted, drift.columns))

    assert by_output
    assert missed == []
