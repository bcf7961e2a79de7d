"""The gate on real servers, as a user runs it."""

import json
import shlex
import shutil

import pytest

from tests.running import PYTEST, SERVECHECK, read_report, run_command, run_servecheck, write_files
from tests.user_models.writing import model, write_project

pytestmark = pytest.mark.slow

MALFORMED = "protocol.malformed-json-data"
SAME = ("--servecheck-baseline=triton+local:2.51", "--servecheck-target=triton+local:2.51")
MODEL_RULES = [f"--servecheck-rule=model.{rule}" for rule in ("loads", "outputs")]
OLD = {name: model() for name in ("shifted", "rounded", "unloadable", "gone", "reshaped", "meant")}
NEW = {
    "shifted": model('return {"y": 2.02 * x}'),
    "rounded": model('return {"y": (x / np.float32(3)) * np.float32(6)}'),
    "unloadable": model(at_load="import a_package_that_is_not_there"),
    "reshaped": model('return {"y": x[:, :2]}', outputs=("y FP32 [2]",)),
    "meant": model('return {"y": -x}'),
    "added": model(),
}
ACCEPTED = """
[[tool.servecheck.accept]]
rule = "model.outputs"
model = "meant"
reason = "retrained"

[[tool.servecheck.accept]]
rule = "dlpack.*"
reason = "stale"
"""


def candidate(run, selector):
    return run.result(selector, run.report["targets"][-1]["spec"])


def test_a_new_known_defect_blocks_and_is_named(tmp_path):
    sides = ("--servecheck-baseline=triton+local:2.41", "--servecheck-target=triton+local:2.43")
    rules = (f"--servecheck-rule={rule}" for rule in (MALFORMED, "tensors.out-of-range"))

    run = run_servecheck(tmp_path, *sides, *rules, "-n", "2", "-v")

    assert (run.exit_code, run.report["passed"]) == (1, False), run
    regressed = candidate(run, f"{MALFORMED}:too-few")
    assert (regressed["outcome"], regressed["change"]) == ("known", "regressed")
    assert candidate(run, "tensors.out-of-range:INT8-http-json")["change"] == "same"
    assert "change" not in run.result(f"{MALFORMED}:too-few", "triton+local:2.41")
    assert "0 of 0 models compared. BLOCKED: triton+local:2.41 to triton+local:2.43" in run.output
    assert "passed with HTTP 400 before, and now failed with HTTP 500" in run.output
    assert "server: triton 2.41.0 to triton 2.43.0" in run.output
    assert "From 24.01, HTTP errors are 404, 500" in run.output
    assert "4 failed" in run.output.splitlines()[-1]


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("a gate é"), NEW, ACCEPTED)
    write_project(folder / "old", OLD)
    (folder / "old/pyproject.toml").unlink()
    options = ("--servecheck-models=models", "--servecheck-baseline-models=old/models")
    return folder, run_servecheck(folder, *SAME, *options, *MODEL_RULES, report="report")


@pytest.mark.parametrize(
    ("selector", "change", "blocks", "says"),
    [
        ("model.outputs:shifted", "regressed", True, "0.01 relative"),
        ("model.outputs:rounded", "same", False, "As on the baseline, in y"),
        ("model.loads:unloadable", "regressed", True, "a_package_that_is_not_there"),
        ("model.outputs:reshaped", "regressed", True, "y was FP32 [-1, 4], and is FP32 [-1, 2]"),
        ("model.outputs:gone", "regressed", True, "does not have the model gone"),
        ("model.outputs:added", "new", True, "Not compared with the baseline, which lacks it"),
        ("model.outputs:meant", "regressed", False, "y drifted"),
    ],
)
def test_each_model_is_judged(changed, selector, change, blocks, says):
    result = candidate(changed[1], selector)

    assert (result["change"], result.get("blocks", False)) == (change, blocks), result["message"]
    assert says in result["message"]


def test_the_verdict_counts_the_models_and_says_what_it_holds_for(changed):
    _, run = changed

    assert run.exit_code == 1
    assert "4 of 7 models compared. BLOCKED: triton+local:2.51 (baseline) to" in run.output, run
    for text in (
        "Accepted: retrained",
        "The acceptance of dlpack.* matches nothing",
        "  rounded: '1/model.py'",
        "The CPU only",
    ):
        assert text in run.output, run
    assert run.output.count("\nBLOCKED model.loads:unloadable") == 1
    assert "\nBLOCKED model.outputs:unloadable" not in run.output
    assert candidate(run, "model.outputs:unloadable")["blocks"]
    costs = candidate(run, "model.outputs:rounded")["recording"]
    assert min(costs[key] for key in ("load_seconds", "latency_seconds", "memory_bytes")) > 0


@pytest.mark.matrix
def test_a_drifts_repeat_command_runs_as_pasted(changed):
    folder, run = changed
    command = shlex.split(candidate(run, "model.outputs:shifted")["message"].split("Repeat ")[1])

    again = run_command(folder, [*PYTEST, *command[1:]])

    assert (again.exit_code, "1 of 1 models compared. BLOCKED" in again.output) == (1, True), again


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A plain run's report, of a sound model and of one that has a fault already."""
    faulty = model('return {"y": x.astype(np.float64)}')
    folder = write_project(tmp_path_factory.mktemp("stored"), {"sound": model(), "faulty": faulty})
    options = ["--servecheck-models=models", *MODEL_RULES, f"--servecheck-rule={MALFORMED}"]
    options.append("--servecheck-rule=model.as-declared")
    assert run_servecheck(folder, *options, report="baseline").exit_code == 1
    return folder, options


@pytest.mark.parametrize(
    "baseline",
    [pytest.param("triton+local:2.51", marks=pytest.mark.matrix), "baseline"],
    ids=["live", "stored"],
)
def test_an_unchanged_server_is_safe_though_a_check_fails_on_both_sides(stored, baseline):
    folder, options = stored
    before = {path: path.read_bytes() for path in (folder / "baseline").rglob("*.*")}

    run = run_servecheck(folder, *options, f"--servecheck-baseline={baseline}")

    assert (run.exit_code, run.report["passed"]) == (0, True), run
    assert "2 of 2 models compared. SAFE" in run.output
    assert candidate(run, "model.as-declared:faulty")["outcome"] == "failed"
    assert {each["change"] for each in run.results if "change" in each} == {"same"}
    assert {path: path.read_bytes() for path in before} == before


def test_the_baselines_inputs_are_sent_and_compare_refuses_others(stored, tmp_path):
    folder = shutil.copytree(stored[0], tmp_path / "copy")
    with (folder / "pyproject.toml").open("a") as settings:
        settings.write("[tool.servecheck.models.sound]\ninputs.x.range = [5, 6]\n")
    options = ("--servecheck-models=models", "-k", "saved_inputs and sound")
    gate = run_servecheck(folder, *options, "--servecheck-baseline=baseline", report="gate")
    run_servecheck(folder, *options, report="alone")

    same, other = (
        run_command(folder, [*SERVECHECK, "compare", "baseline", new, "--out=compared"])
        for new in ("gate/report.json", "alone")
    )

    assert (gate.exit_code, "1 of 1 models compared. SAFE" in gate.output) == (0, True), gate
    assert (same.exit_code, "1 of 1 models compared. SAFE" in same.output) == (0, True), same
    assert (other.exit_code, "came from different inputs" in other.output) == (1, True), other
    assert read_report(folder / "compared")["verdicts"][0]["models_compared"] == 0


def test_the_users_own_test_runs_on_the_candidate_and_is_never_cleared(tmp_path):
    write_files(tmp_path, {"test_own.py": "def test_own(servecheck_server):\n    assert False\n"})

    run = run_servecheck(tmp_path, *SAME, "--servecheck-rule=protocol.server-live")

    assert (run.exit_code, run.report["passed"]) == (1, False), run
    assert "1 failed, 4 passed" in run.output


@pytest.mark.parametrize("role", ["baseline", "target"])
def test_a_side_that_does_not_start_is_an_error(tmp_path, role):
    broken = '[tool.servecheck.targets.broken]\nspec = "triton+local:2.51"\narguments = ["--no"]'
    write_files(tmp_path, {"pyproject.toml": broken})
    sides = [each for each in SAME if role not in each] + [f"--servecheck-{role}=broken"]

    run = run_servecheck(tmp_path, *sides, "--servecheck-rule=protocol.server-live")

    assert (run.exit_code, "NO VERDICT" in run.output) == (1, True), run
    assert "broken, did not start" in run.report["verdicts"][0]["errors"][0]


def test_a_check_cannot_be_deselected_on_the_baseline_alone(tmp_path):
    rules = (f"--servecheck-rule={rule}" for rule in (MALFORMED, "protocol.server-live"))

    run = run_servecheck(tmp_path, *SAME, *rules, "-k", "not (baseline and malformed)")

    assert (run.exit_code, "deselected on the baseline alone" in run.output) == (4, True), run


def cut_off_a_recording(folder):
    file = next((folder / "recordings").iterdir())
    file.write_bytes(file.read_bytes()[:-9])


def edit(change):
    def apply(folder):
        (folder / "report.json").write_bytes(change((folder / "report.json").read_bytes()))

    return apply


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (edit(lambda text: text[: len(text) // 2]), "is cut off"),
        (edit(lambda text: b'{"name": "a package"}'), "no report of servecheck"),
        (edit(lambda text: b"\x89PNG\r\n"), "it is not JSON"),
        (edit(lambda text: json.dumps({**json.loads(text), "schema": 99}).encode()), "newer"),
        (edit(lambda text: text.replace(b'"passed"', b'"fine"')), "is damaged at"),
        (edit(lambda text: text.replace(b'"inputs": "', b'"inputs": "../')), "recording.inputs"),
        (cut_off_a_recording, "is cut off"),
        (lambda folder: shutil.rmtree(folder / "recordings"), "the folder 'recordings'"),
        (shutil.rmtree, "There is no report at"),
    ],
)
def test_a_damaged_baseline_is_named(stored, tmp_path, damage, says, capsys, monkeypatch):
    from pytest_servecheck.cli import main

    damage(shutil.copytree(stored[0] / "baseline", tmp_path / "old"))
    monkeypatch.chdir(tmp_path)

    assert main(["compare", "old", str(stored[0] / "baseline"), "--out=out"]) == 2
    assert says in capsys.readouterr().err


def test_a_run_never_overwrites_the_baseline_that_it_reads(stored):
    folder, before = stored[0], read_report(stored[0] / "baseline")

    run = run_servecheck(folder, "--servecheck-baseline=baseline/report.json", report="./baseline")

    assert (run.exit_code, "which is being read" in run.output) == (4, True), run
    assert run.report == before


@pytest.mark.matrix
def test_bisect_names_the_first_bad_release(tmp_path):
    write_files(tmp_path, {"test_own.py": "raise SystemExit('not to be collected')"})
    ends = ("--good=triton+local:2.36", "--bad=triton+local:2.51")

    run = run_command(tmp_path, [*SERVECHECK, "bisect", *ends, f"--rule={MALFORMED}"])

    assert run.exit_code == 1, run
    assert "Last good triton+local:2.41\nFirst bad triton+local:2.43\n" in run.output
    assert "passed with HTTP 400 before, and now failed with HTTP 500" in run.output
    assert run.output.count(" is good") + run.output.count(" is bad") == 5
