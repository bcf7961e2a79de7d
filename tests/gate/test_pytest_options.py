"""pytest's own ways to choose and to stop, in a gate: no needless block, and no false pass."""

import pytest

from tests.running import SERVECHECK, run_command, run_servecheck, write_files
from tests.user_models.writing import model, write_project

SAME = ("--servecheck-baseline=triton+local:2.51", "--servecheck-target=triton+local:2.51")
LIVE = "--servecheck-rule=protocol.server-live"
OUTPUTS = "--servecheck-rule=model.outputs"
LOADS = ("--servecheck-models=models", "--servecheck-rule=model.loads", OUTPUTS)
OLD = "--servecheck-baseline-models=old/models"
BROKEN = model(at_load="import a_package_that_is_not_there")
TWO = "".join(
    f'[tool.servecheck.targets.{name}]\nspec = "triton+local:2.51"\n' for name in ("left", "right")
)


def with_baseline(folder, old, new):
    (write_project(folder / "old", old) / "pyproject.toml").unlink()
    return write_project(folder, new)


def test_last_failed_runs_on_both_sides_and_forgets_no_model_that_is_gone(tmp_path):
    with_baseline(tmp_path, {"m": model(), "gone": model()}, {"m": BROKEN})
    write_files(tmp_path, {"test_own.py": "def test_own():\n    assert False\n"})
    assert run_servecheck(tmp_path, *SAME, *LOADS, OLD, LIVE).exit_code == 1
    write_project(tmp_path, {"m": model()})
    write_files(tmp_path, {"test_own.py": "def test_own():\n    pass\n"})

    run = run_servecheck(tmp_path, *SAME, *LOADS, OLD, LIVE, "--lf")

    assert run.result("model.loads:m", "triton+local:2.51")["change"] == "same", run
    assert {each["case"] for each in run.report["verdicts"][0]["blocking"]} == {"gone"}
    assert "7 passed, 4 deselected" in run.output


@pytest.mark.matrix
def test_a_failure_that_does_not_block_stops_no_worker(tmp_path):
    faulty = model('return {"y": x.astype(np.float64)}')
    options = ("--servecheck-models=models", "--servecheck-rule=model.as-declared", "-x", "-n1")

    run = run_servecheck(write_project(tmp_path, {"m": faulty}), *SAME, *options, OUTPUTS)

    assert (run.exit_code, "2 xfailed" in run.output) == (0, True), run


@pytest.mark.matrix
def test_one_that_blocks_stops_them(tmp_path):
    sides = ("--servecheck-baseline=triton+local:2.41", "--servecheck-target=triton+local:2.43")
    rules = ("protocol.malformed-json-data", "tensors.out-of-range", "lifecycle.stream-error")

    run = run_servecheck(tmp_path, *sides, *(f"--servecheck-rule={r}" for r in rules), "-x", "-n1")

    assert run.exit_code == pytest.ExitCode.INTERRUPTED, run
    assert (run.report["passed"], run.report["finished"]) == (False, False)


@pytest.mark.matrix
def test_a_check_may_be_deselected_on_one_of_two_candidates(tmp_path):
    write_files(tmp_path, {"pyproject.toml": TWO})

    run = run_servecheck(tmp_path, SAME[0], LIVE, "-k", "not (left and grpc)", report="gate")
    again = run_command(tmp_path, [*SERVECHECK, "compare", "gate#right", "gate#left"])

    assert (run.exit_code, again.exit_code) == (0, 0), (run, again)
    assert run.report["selected"]["deselected_on"] == {"left": ["protocol.server-live:grpc"]}


@pytest.mark.matrix
def test_that_does_not_excuse_another_candidate_that_lacks_the_check(tmp_path):
    with_baseline(tmp_path, {"m": model(), "gone": model()}, {"m": model()})
    tables = TWO.replace("left]\n", 'left]\nmodel-repository = "old/models"\n')
    write_files(tmp_path, {"pyproject.toml": f'[tool.servecheck]\nmodels = "models"\n{tables}'})

    run = run_servecheck(tmp_path, SAME[0], OLD, *LOADS[1:], "-k", "not (left and gone)")

    assert [each["safe"] for each in run.report["verdicts"]] == [True, False], run
