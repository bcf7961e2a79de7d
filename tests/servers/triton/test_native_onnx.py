"""The hosted ONNX backend and `inspect` agree with what NVIDIA's own backend did on Triton 2.71."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pytest_servecheck.diagnosis.inspection import inspect_model
from pytest_servecheck.diagnosis.subject import Setup
from tests.launchers.booting import booted
from tests.user_models.writing import assert_fails_once, check_models, outcomes_of

RECORDED = Path(__file__).with_name("native_onnx")
NATIVE = json.loads((RECORDED / "triton-2.71.json").read_text())
# The recording's ONNX Runtime was 1.24, which is older than this opset and than the image's.
del NATIVE["opset_26"]
LOADED = [name for name, did in NATIVE.items() if did["load"] == "ok"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    options = {"frameworks": ("onnx",), "release_defaults": True}
    with booted(tmp_path_factory.mktemp("native"), "triton+local:2.51", **options) as one:
        yield one


@pytest.fixture(scope="module")
def loads(server):
    with ThreadPoolExecutor(3) as pool:
        statuses = pool.map(lambda name: server.try_load(RECORDED / "models" / name), NATIVE)
        return dict(zip(NATIVE, statuses, strict=True))


@pytest.mark.parametrize("name", NATIVE)
def test_it_loads_what_the_native_backend_loads(loads, name):
    assert loads[name].ok == (name in LOADED), loads[name]


@pytest.mark.matrix
def test_bf16_is_a_limit_of_ours_on_an_older_python_backend(tmp_path):
    options = {"frameworks": ("onnx",), "release_defaults": True}
    with booted(tmp_path, "triton+local:2.46", **options) as old:
        refusal = old.try_load(RECORDED / "models/bf16")

        assert old.kind.hosting_limit.search(refusal.message), refusal


@pytest.mark.parametrize("name", LOADED)
def test_it_completes_the_config_alike(server, loads, name):
    config = server.config(name)

    tensors = [
        f"{each['name']}{[int(size) for size in each['dims']]}{'r' * ('reshape' in each)}"
        for each in (*config["input"], *config["output"])
    ]
    own = [f"mb={config['max_batch_size']}", f"dyn={'dynamic_batching' in config}", *tensors]
    assert " ".join(own) == NATIVE[name]["config"].replace("platform='onnxruntime_onnx' ", "")


@pytest.mark.parametrize("name", [name for name in LOADED if NATIVE[name]["requests"]])
def test_it_answers_alike(server, loads, name):
    native = NATIVE[name]
    for inputs, (code, outputs) in zip(native["requests"], native["answers"], strict=True):
        reply = server.http.post(f"/v2/models/{name}/infer", {"inputs": inputs})

        assert reply.status.ok == (code == 200), reply
        if code == 200:
            given = [[each["name"], each["shape"], each["data"]] for each in reply.body["outputs"]]
            assert sorted(given) == outputs


@pytest.mark.parametrize("name", [name for name in NATIVE if name != "kind_gpu"])
def test_inspect_has_an_error_for_just_those_that_are_refused(name):
    findings = inspect_model(RECORDED / "models" / name, Setup("triton", "26.07"))

    assert any(each.severity == "error" for each in findings) == (name not in LOADED), findings


def test_without_batching_an_output_keeps_the_rows_that_are_dropped(server, loads):
    rows = {"x": np.ones((2, 4), np.float32)}
    assert server.infer("rows_gained", rows)["y"].shape == (2, 4)

    server.control.stop_cutting_rows("rows_gained", 60)

    assert server.infer("rows_gained", rows)["y"].shape == (4, 4)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["2.51", "installed"])
def test_rows_that_the_backend_drops_fail_the_model(tmp_path, program):
    if program == "installed" and not (program := os.environ.get("SERVECHECK_TRITON_BIN")):
        pytest.skip("needs SERVECHECK_TRITON_BIN")
    (tmp_path / "models").mkdir()
    for name in ("rows_gained", "no_config_rank1"):
        (tmp_path / "models" / name).symlink_to(RECORDED / "models" / name)

    run = check_models(
        tmp_path,
        "--servecheck-rule=model.batch-axis",
        f"--servecheck-target=triton+local:{program}",
    )

    assert_fails_once(run, "rows_gained", "batch-axis", "more rows than the batch has")
    assert outcomes_of(run, "no_config_rank1") == {"batch-axis": "passed"}
