"""Small analogues of public reports: each `bad/` is caught and named, and each `good/` passes."""

import shutil
from pathlib import Path

import pytest

from tests.running import run_servecheck, write_files
from tests.servers.packaged.repositories import KSERVE, MLSERVER
from tests.user_models.writing import assert_fails_once, check_models, failures_of

pytestmark = pytest.mark.slow

CASES = Path(__file__).with_name("cases")
ON_TRITON = (
    *("ascii-locale", "bytes-repr", "empty-detections", "first-element-only"),
    *("one-output-of-ensemble", "split-by-request", "unmasked-padding"),
)
ON_MLSERVER = ("cut-parameter", "text-as-bytes")


def gathered(folder, cases, side):
    """One repository of them all, in which an ensemble is named after its case."""
    for case in cases:
        for model in (CASES / case / side).iterdir():
            name = case if model.name == "pipeline" else model.name
            shutil.copytree(model, folder / "models" / name)
    return folder


def warnings_of(run):
    return {(each["case"], text) for each in run.results for text in each["warnings"]}


@pytest.mark.matrix
def test_faults_on_triton_are_named(tmp_path):
    run = check_models(gathered(tmp_path, ON_TRITON, "bad"), timeout_s=900)

    assert_fails_once(run, "spell", "loads", "spell/1/model.py:", "C locale", "encoding=")
    assert_fails_once(run, "complete", "content", "b'...' around the input", ".decode()")
    assert_fails_once(run, "crop", "edge-inputs", "shape [0]", "[-1, 2, 2]", "empty result")
    assert "model.edge-inputs:crop" in run.result("model.edge-inputs:empty-detections")["message"]
    assert_fails_once(run, "one-output-of-ensemble", "each-output", "defect")
    assert_fails_once(run, "scorer", "batch-axis", "each request's count of rows")
    assert_fails_once(run, "embed", "batch-rows", "only beside a row of another length", "Mask")
    (warning,) = run.result("model.content:measure")["warnings"]
    assert "any element of text but the first" in warning
    assert warning in run.output
    assert failures_of(run, "measure") == []


def test_an_ensemble_alone_names_the_step_that_breaks_its_declaration(tmp_path):
    folder = gathered(tmp_path, ["empty-detections"], "bad")

    run = check_models(folder, "--servecheck-rule=model.edge-inputs:empty-detections")

    assert_fails_once(run, "empty-detections", "edge-inputs", "step crop", "[0]", "[-1, 2, 2]")


@pytest.mark.matrix
def test_faults_on_mlserver_are_named(tmp_path):
    run = check_models(gathered(tmp_path, ON_MLSERVER, "bad"), f"--servecheck-target={MLSERVER}")

    assert_fails_once(run, "distance", "concurrent", "arrives as 'k'", "'kilometres'")
    assert_fails_once(run, "price", "transports", "region", "as bytes over gRPC", "content_type")


@pytest.mark.parametrize(
    ("cases", "target"), [(ON_TRITON, "triton+local:2.51"), (ON_MLSERVER, MLSERVER)]
)
@pytest.mark.matrix
def test_the_twins_pass_with_no_warning(tmp_path, cases, target):
    folder = gathered(tmp_path, cases, "good")

    run = check_models(folder, f"--servecheck-target={target}", timeout_s=900)

    assert run.exit_code == 0, run
    assert warnings_of(run) == set()
    if target == MLSERVER:
        for rule in ("batch-axis", "batch-rows", "concurrent"):
            assert run.result(f"model.{rule}:distance")["outcome"] == "passed"


@pytest.mark.parametrize("side", ["bad", "good"])
def test_code_for_v1_on_kserve(tmp_path, side):
    folder = shutil.copytree(CASES / "v1-code-on-v2/sample", tmp_path / "project")

    run = check_models(gathered(folder, ["v1-code-on-v2"], side), f"--servecheck-target={KSERVE}")

    assert run.exit_code == int(side == "bad"), run
    if side == "bad":
        assert_fails_once(run, "total", "answers", "v1", "v2 request", "model.py:")


def saved_models(folder, **names):
    for name, source in names.items():
        shutil.copytree(CASES / "saved-models" / source, folder / name / "1/model.savedmodel")


@pytest.mark.frameworks
def test_a_graph_shows_its_features_and_its_hidden_batch(tmp_path):
    saved_models(tmp_path / "models", example="example", hidden="hidden1")

    run = check_models(tmp_path, timeout_s=1200)

    assert failures_of(run, "example") == []
    assert run.result("model.batch-rows:example")["outcome"] in ("passed", "unsupported")
    assert_fails_once(run, "hidden", "hidden-batch", "reshape Reshape fixes the batch at 1")


@pytest.mark.frameworks
def test_ids_that_travel_as_floats_reach_the_embedding(tmp_path):
    saved_models(tmp_path / "old", m="tokens-old")
    saved_models(tmp_path / "new", m="tokens-new")
    sides = 'baseline = "triton+local:2.51"\nbaseline-models = "old"\nmodel-repository = "new"'
    write_files(tmp_path, {"pyproject.toml": f'[tool.servecheck]\nrule = "model.outputs"\n{sides}'})

    run = run_servecheck(tmp_path, "--servecheck-gpu=off", timeout_s=1200)

    (verdict,) = run.report["verdicts"]
    assert (verdict["safe"], verdict["models_compared"]) == (False, 1), run
    assert "drifted" in verdict["blocking"][0]["text"]
    assert "Held against the baseline" in verdict["basis"][0]
