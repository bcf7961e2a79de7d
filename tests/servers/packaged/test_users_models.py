"""The user's own models, in each server's layout, on the real servers."""

import json

import numpy as np
import pytest

from pytest_servecheck.model_zoo.regression import REGRESSION
from tests.artifacts.test_tables import TABLES
from tests.running import run_servecheck, write_files
from tests.servers.packaged.repositories import (
    KSERVE,
    MLSERVER,
    OLD_TREE,
    SOUND_FOR_KSERVE,
    SOUND_FOR_MLSERVER,
    settings,
)

pytestmark = pytest.mark.slow

ROWS = np.array([[1.5, 2, 3, 4], [5, 6, 7, 8.5]])


def check_models(project, target, models, tables):
    write_files(project / "models", models)
    write_files(project, {"pyproject.toml": f'[tool.servecheck]\nonly = "model"\n{tables}'})
    before = sorted((project / "models").rglob("*"))
    options = (f"--servecheck-target={target}", "--servecheck-models=models")

    run = run_servecheck(project, *options, "--servecheck-gpu=off", timeout_s=900)

    assert sorted((project / "models").rglob("*")) == before
    return run


def test_mlserver_serves_a_repository_as_it_is_written(tmp_path):
    run = check_models(
        tmp_path, MLSERVER, SOUND_FOR_MLSERVER, "[tool.servecheck.models.scale]\nmax-batch = 4"
    )

    assert run.exit_code == 0, run
    outcomes = run.outcomes()
    for case in ("scale/a", "scale/b", "prices"):
        for rule in ("answers", "repeatable", "transports", "concurrent", "edge-inputs"):
            assert outcomes[f"model.{rule}:{case}"] == "passed", run
    assert outcomes["model.batch-rows:scale/b"] == outcomes["model.together"] == "passed"
    assert outcomes["model.as-declared:scale/a"] == "passed"
    # It declares nothing, so its input is read from the pickle, and its output is no promise.
    assert "input-0 [1, 4]" in run.result("model.answers:prices")["message"]
    assert outcomes["model.as-declared:prices"] == "unsupported"
    (warning,) = run.result("model.files:prices")["warnings"]
    assert "written by scikit-learn 1.5.1, and the server has 1.7.0" in warning


SKLEARN = dict.fromkeys(("by_name.joblib", "by_place.joblib", "text.joblib"), "sklearn.SKLearn")
BOOSTERS = {
    "xgboost.ubj": "xgboost.XGBoost",
    "lightgbm.txt": "lightgbm.LightGBM",
    "catboost.cbm": "catboost.Catboost",
}


@pytest.mark.parametrize(
    ("target", "runtimes"),
    [
        (MLSERVER, {"by_name.joblib": "sklearn.SKLearn"}),
        pytest.param(MLSERVER, SKLEARN | BOOSTERS, marks=pytest.mark.matrix),
        pytest.param(KSERVE, SKLEARN, marks=pytest.mark.matrix),
    ],
)
def test_a_model_that_declares_nothing_takes_what_its_file_shows(tmp_path, target, runtimes):
    models = {}
    for file, runtime in runtimes.items():
        own = settings(f"mlserver_{runtime}Model", parameters={"uri": file})
        folder = f"models/{file.partition('.')[0]}"
        models |= {f"{folder}/{file}": (TABLES / file).read_bytes()}
        models |= {f"{folder}/model-settings.json": own} if target == MLSERVER else {}
    rules = (f"--servecheck-rule=model.{each}" for each in ("answers", "transports"))

    run = run_servecheck(
        write_files(tmp_path, models),
        *(f"--servecheck-target={target}", "--servecheck-models=models", *rules),
        timeout_s=900,
    )

    assert list(run.outcomes().values()) == ["passed"] * 2 * len(runtimes), run


@pytest.mark.matrix
def test_kserve_holds_models_to_their_samples(tmp_path):
    request = {"name": "x", "datatype": "FP32", "shape": [2, 4], "data": ROWS.ravel().tolist()}
    right = REGRESSION.expected({"x": ROWS})["predict"]
    files = {
        "request.json": json.dumps({"inputs": [request]}),
        "prices.json": json.dumps({"output-0": right.tolist()}),
        "double.json": json.dumps({"output-0": (ROWS * 3).tolist()}),
    }
    tables = "".join(
        f"[tool.servecheck.models.{name}]\n"
        f'samples = {{ inputs = "request.json", expected = "{name}.json" }}\n'
        for name in ("prices", "double")
    )

    run = check_models(
        write_files(tmp_path, files), KSERVE, {**SOUND_FOR_KSERVE, "old/m.pkl": OLD_TREE}, tables
    )

    failed = [name for name, outcome in run.outcomes().items() if outcome == "failed"]
    assert failed == ["model.expected:double", "model.files:old"], run
    assert "x [2, 4]" in run.result("model.answers:double")["message"]
    assert run.result("model.expected:prices")["outcome"] == "passed"
    assert run.result("model.expected:prices")["hosted"]
    assert not run.result("model.expected:double")["hosted"]
    assert run.report["problems"] == [f"These models answered no request on {KSERVE}: 'old'."]
