"""On a real server, a verdict claims no more than what was compared."""

import json

import pytest

from tests.report.test_stored import STORED
from tests.running import run_servecheck, write_files
from tests.user_models.writing import model, write_project

BASELINE = ("--servecheck-baseline=triton+local:2.51", "--servecheck-baseline-models=old/models")
MODELS = ("--servecheck-models=models", "--servecheck-gpu=off")
OUTPUTS, ROWS = "--servecheck-rule=model.outputs", "--servecheck-rule=model.batch-rows"
ALL_VERSIONS = "version_policy { all { } }"


def columns(*expressions):
    """Of `v`, which is the first value of each row."""
    listed = ", ".join(expressions)
    return model(f'v = x[:, 0]\nreturn {{"y": np.stack([{listed}], 1).astype("f")}}')


def averaging(part):
    code = f'return {{"y": {part}.mean(1, keepdims=True)}}'
    return model(code, inputs=("x FP32 [-1]",), outputs=("y FP32 [1]",))


def with_mean(order):
    """Its second output is the mean of normalised values, which is 0 but for rounding."""
    code = f"""
        y = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return {{"y": y, "mean": y{order}.cumsum(1)[:, -1:] / 64}}
    """
    return model(code, inputs=("x FP32 [64]",), outputs=("y FP32 [64]", "mean FP32 [1]"))


def noisy(factor):
    noise = "np.random.uniform(0.996, 1.004, x.shape)"
    return model(f'return {{"y": np.float32({factor} * x * {noise})}}')


def versioned(answer, *versions):
    return model(f'return {{"y": {answer}}}', versions=versions, more=ALL_VERSIONS)


CENTRED = "(lambda t: (t - t.mean(1, keepdims=True)).cumsum(1)[:, -1])"
# By name: on the baseline, and on the candidate.
PAIRS = {
    "detector": (
        columns("900 * v", "1200 * v", "0 * v + 0.92", "0 * v"),
        columns("900 * v", "1200 * v", "0 * v + 0.5", "0 * v"),
    ),
    "rate": (
        columns("1e6 * v", "2e6 * v", "3e6 * v", "(v - 0.5) / 1e4"),
        columns("1e6 * v", "2e6 * v", "3e6 * v", "0 * v"),
    ),
    "cancels": (
        columns("1e5 * v", "2e5 * v", "3e5 * v", f"{CENTRED}(1e5 * x)"),
        columns("1e5 * v", "2e5 * v", "3e5 * v", f"{CENTRED}(1e5 * x[:, ::-1])"),
    ),
    "threshold": (columns("v", "v", "v", "v > 0.2"), columns("v", "v", "v", "v > 0.3")),
    "clips": (model(), model('return {"y": 2 * np.maximum(x, 0)}')),
    "tiles": (model(), model('return {"y": 2 * x * (len(x) != 3)}')),
    "truncates": (averaging("x"), averaging("x[:, :128]")),
    "centred": (with_mean(""), with_mean("[:, ::-1]")),
    "distance": (
        columns(*["1 - np.cos(v / 50)"] * 4),
        columns(*["2 * np.sin(v / 100) ** 2"] * 4),
    ),
    "fragile": (model('if x.min() < 0:\n    os._exit(1)\nreturn {"y": x}'),) * 2,
    "worse": (
        model('return {"y": x * np.float32(1.005 if len(x) > 1 else 1)}'),
        model('return {"y": x[::-1].copy()}'),
    ),
    "as_bad": (model('return {"y": x * np.float32(1.005 if len(x) > 1 else 1)}'),) * 2,
    "shifted": (noisy(1), noisy(1.015)),
    "noisy": (noisy(1), noisy(1)),
    "constant": (model('return {"y": np.ones_like(x)}'),) * 2,
    "lone": (model('return {"y": x[:, :1].copy()}', outputs=("y FP32 [1]",)),) * 2,
    "published": (versioned("x", 1), versioned("x", 1, 2)),
    "retrained": (versioned("x", 1), versioned("x * self.version", 1, 2)),
    "meant": (versioned("x", 1), versioned("x * self.version", 1, 2)),
    "retired": (versioned("x * self.version", 1, 2), versioned("x * self.version", 2)),
    "replaced": (versioned("x", 1), versioned("x", 2)),
}
SETTINGS = """
models.truncates.inputs.x.max-shape = [512]
models.lone.compare = { top-k = 1 }
accept = [{ rule = "model.outputs:meant/2", reason = "retrained" }]
"""


def write_sides(folder, names, settings=""):
    write_project(folder / "old", {name: PAIRS[name][0] for name in names})
    (folder / "old/pyproject.toml").unlink()
    return write_project(folder, {name: PAIRS[name][1] for name in names}, settings)


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    folder = write_sides(tmp_path_factory.mktemp("evidence"), PAIRS, SETTINGS)
    rows = (f"{ROWS}:{name}" for name in ("worse", "as_bad"))
    run = run_servecheck(folder, *MODELS, *BASELINE, OUTPUTS, *rows)
    assert run.exit_code == 1, run
    return run.report["verdicts"][0]


def blocking(verdict, name):
    own = (each for each in verdict["blocking"] if each["model"] == name)
    return {f"{each['rule']}:{each['case']}": each["text"] for each in own}


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("detector", "y drifted in y[:, 2]"),
        ("rate", "y drifted in y[:, 3]"),
        ("threshold", "y drifted in y[:, 3]"),
        ("clips", "y drifted"),
        ("tiles", "a batch of 3"),
        ("truncates", "y drifted"),
        ("shifted", "y drifted"),
        ("constant", "one answer to all"),
        ("lone", "cannot fail"),
        ("retrained", "got 1, and now gets 2"),
    ],
)
def test_what_is_wrong_or_not_compared_blocks(verdict, name, says):
    [(selector, text)] = blocking(verdict, name).items()

    assert selector == f"model.outputs:{name}"
    assert says in text


@pytest.mark.parametrize(
    "name",
    [
        "cancels",
        "centred",
        "distance",
        "fragile",
        "as_bad",
        "noisy",
        "published",
        "meant",
        "replaced",
    ],
)
def test_what_has_not_changed_does_not_block(verdict, name):
    assert blocking(verdict, name) == {}
    assert verdict["models_compared"] >= len(PAIRS) - 3


def test_an_old_failure_hides_no_new_one(verdict):
    found = blocking(verdict, "worse")

    assert "a batch of" in found["model.outputs:worse"]
    assert "much worse" in found["model.batch-rows:worse"]


def test_a_version_that_is_gone_blocks_and_the_other_is_compared(verdict):
    assert list(blocking(verdict, "retired")) == ["model.outputs:retired/1"]


def test_a_model_with_checks_selected_must_be_compared_and_the_others_are_named(tmp_path):
    write_sides(tmp_path, ["detector", "cancels"])
    selection = (*MODELS, *BASELINE, OUTPUTS, "--servecheck-rule=model.loads", "-k")

    without = run_servecheck(tmp_path, *selection, "detector and not saved")
    other = run_servecheck(tmp_path, *selection, "cancels")

    assert (without.exit_code, without.report["verdicts"][0]["safe"]) == (1, False), without
    assert other.exit_code == 0, other
    assert "not selected: detector." in other.output


def test_a_sample_that_a_stored_baseline_never_saw_is_not_safe(tmp_path):
    write_project(tmp_path, {"m": model()})
    assert run_servecheck(tmp_path, *MODELS, OUTPUTS, report="stored").exit_code == 0
    write_project(tmp_path, {}, 'models.m.samples = ["new.json"]')
    write_files(tmp_path, {"new.json": json.dumps({"x": [-1, -2, -3, -4]})})

    run = run_servecheck(tmp_path, *MODELS, OUTPUTS, "--servecheck-baseline=stored")

    assert (run.exit_code, "never saw new.json" in run.output) == (1, True), run


@pytest.mark.parametrize(("factor", "safe"), [(2, True), (2.02, False)])
def test_a_baseline_without_batches_still_gates_and_the_verdict_says_so(tmp_path, factor, safe):
    signature = {"inputs": ("x FP32 [3]",), "outputs": ("y FP32 [3]",)}
    write_project(tmp_path, {"scale": model(f'return {{"y": {factor} * x}}', **signature)})
    baseline = f"--servecheck-baseline={STORED}/schema-1/baseline"

    run = run_servecheck(tmp_path, *MODELS, baseline, f"{OUTPUTS}:scale")

    [verdict] = run.report["verdicts"]
    assert (verdict["safe"], verdict["models_compared"]) == (safe, 1), run
    assert "Not for batches" in " ".join(verdict["holds_for"])
