"""No false pass, and one failure for one fault: one run over models with a fault each."""

import shlex
import sys

import pytest

from tests.running import run_command
from tests.user_models import faulty_models
from tests.user_models.faulty_models import DEPENDENTS, FAULTY
from tests.user_models.writing import (
    assert_fails_once,
    check_models,
    failures_of,
    outcomes_of,
    write_project,
)

pytestmark = pytest.mark.slow


def test_each_fault_fails_once_with_its_cause(tmp_path):
    write_project(tmp_path, faulty_models.MODELS, faulty_models.SETTINGS, faulty_models.FILES)

    run = check_models(tmp_path, report="report", timeout_s=1500)

    assert run.exit_code == 1, run
    for name, fault in FAULTY.items():
        failure = assert_fails_once(run, name, fault.rule, *fault.says)
        assert failure["symptom"] == fault.symptom, failure["message"]
    for name in DEPENDENTS:
        assert failures_of(run, name) == []
    assert "known" not in {each["outcome"] for each in run.results}

    # What follows from a fault is not run, and says where to look.
    assert set(outcomes_of(run, "bom").values()) == {"failed", "not-run", "unsupported"}
    for selector, source in {
        "loads:bom": "files:bom",
        "loads:chain_of_missing": "loads:missing_by_name",
        "answers:calls_broken": "answers:ready_and_broken",
        "repeatable:chain_of_dropout": "repeatable:dropout",
        "batch-rows:reshapes_to_one": "batch-axis:reshapes_to_one",
    }.items():
        result = run.result(f"model.{selector}")
        assert result["outcome"] == "not-run"
        assert f"the fault that model.{source} reports" in result["message"]
    (silent,) = run.report["problems"]
    assert "'calls_broken'" in silent
    assert "'dropout'" not in silent

    # A model whose weights are drawn at each load is sound on any one server.
    assert failures_of(run, "untrained") == []
    together = run.result("model.together")
    assert together["outcome"] == "failed"
    assert "these fail that work alone: 'untrained'." in together["message"]
    assert "weights are drawn anew" in together["message"]

    for selector in ("model.edge-inputs:crop", "model.concurrent:swaps_callers"):
        _assert_repeats(tmp_path, run.result(selector))


def _assert_repeats(folder, failure):
    heading, *_, last = failure["message"].splitlines()
    command = shlex.split(last.removeprefix("Repeat"))

    again = run_command(folder, [sys.executable, "-m", *command])

    assert again.exit_code == 1, again
    assert heading in again.output
    assert "= 1 failed in" in again.output
    if failure["rule"] == "model.edge-inputs":
        assert command[-1].startswith("--servecheck-replay=")
        assert "box INT32[2] [0, 0]" in again.output
