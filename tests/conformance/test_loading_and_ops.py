"""The areas `loading` and `ops` on real Triton and real frameworks."""

import pytest

from tests.launchers.places import project_in
from tests.running import run_servecheck, write_files

HEAVY = ("torch", "tensorflow", "paddle")
# These need torch, TensorFlow or Paddle.
FRAMEWORK_CHECKS = [
    *(
        f"loading.format-answers:{runtime}-{kind}"
        for runtime in ("torch", "tensorflow")
        for kind in ("dense", "convolution", "bilstm", "several")
    ),
    "loading.format-answers:paddle-linear",
    "loading.auto-complete:tensorflow",
    *(f"loading.broken-format-refused:{runtime}" for runtime in HEAVY),
    "ops.built-in",
    "ops.model-library:tensorflow",
    "ops.wrong-version:tensorflow",
    *(
        f"ops.{rule}:{runtime}"
        for rule in ("preloaded-library", "missing-library")
        for runtime in ("torch", "tensorflow")
    ),
    "ops.endpoints-after-preload:torch",
    "ops.endpoints-after-preload:tf-text",
]


def check(folder, *selectors, options=(), **more):
    rules = [f"--servecheck-rule={selector}" for selector in selectors]
    return run_servecheck(folder, "--servecheck-gpu=off", *rules, *options, **more)


@pytest.mark.matrix
def test_the_default_run(tmp_path):
    run = check(tmp_path, options=["--servecheck-only=loading,ops"])

    assert run.exit_code == 0, run
    outcomes = {name: end for name, end in run.outcomes().items() if "sklearn" not in name}
    assert {name: outcome for name, outcome in outcomes.items() if outcome != "passed"} == {
        **dict.fromkeys([*FRAMEWORK_CHECKS, "loading.tensorrt-plan"], "not-run"),
        "loading.format-answers:caffe2-linear": "unsupported",
        "loading.broken-refused:no-model-file": "known",
        "loading.refusal-names-cause:byte-order-mark": "known",
        "loading.refusal-names-cause:removed-backend": "known",
        "loading.version-folders:number-first": "known",
    }
    assert "--servecheck-frameworks=onnx,torch" in run.result("ops.built-in")["message"]
    assert "20.10 is the last" in run.result("loading.format-answers:caffe2-linear")["message"]
    exercised = [each for each in run.results if each["exercised"]]
    assert all(each["hosted"] == ("onnx" in each["case"]) for each in exercised)
    on_triton_itself = {each["rule"] for each in exercised if not each["hosted"]}
    assert len(on_triton_itself) >= 20


@pytest.mark.frameworks
def test_torch_tensorflow_and_paddle_and_their_ops(tmp_path):
    everything = ["--servecheck-frameworks=onnx,torch,tensorflow,paddle"]

    run = check(tmp_path, *FRAMEWORK_CHECKS, options=everything, timeout_s=1500)

    assert run.outcomes() == dict.fromkeys(FRAMEWORK_CHECKS, "passed"), run
    # What a preload does to the server's own endpoints is no work of a hosted backend.
    assert all(each["hosted"] != ("endpoints" in each["rule"]) for each in run.results)


@pytest.mark.frameworks
@pytest.mark.matrix
def test_a_user_preloads_tf_text_by_its_file_name(tmp_path):
    settings = """[tool.servecheck]
    frameworks = ["onnx", "torch", "tensorflow", "paddle"]
    preload = "_regex_split_ops.so"
    """
    write_files(tmp_path, {"pyproject.toml": settings})

    run = check(tmp_path, "ops.preloaded-library:tensorflow", "ops.missing-library:tensorflow")

    assert run.outcomes() == {
        "ops.preloaded-library:tensorflow": "passed",
        "ops.missing-library:tensorflow": "not-run",
    }, run


@pytest.mark.matrix
def test_a_listed_hang_is_known_however_much_is_logged(tmp_path):
    project_in(tmp_path, 'arguments = ["--log-verbose=1"]\n')

    run = run_servecheck(tmp_path, "--servecheck-rule=loading.broken-refused:no-model-file")

    assert run.outcomes() == {"loading.broken-refused:no-model-file": "known"}, run
