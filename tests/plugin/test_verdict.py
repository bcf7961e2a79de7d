"""What did not run never counts as passed, and a failure can be repeated."""

import json
import os
import sys
from pathlib import Path

from pytest_servecheck.harness.saved_tensors import load_tensors
from tests.faults.inner_run import ENVIRONMENT, PLUGIN
from tests.running import run_command, run_servecheck, write_files

LIVE = "--servecheck-rule=protocol.server-live"
NOTHING = "Nothing was exercised on triton+local:2.51."


def test_a_run_whose_checks_were_all_deselected_fails(tmp_path):
    write_files(tmp_path, {"test_a.py": "def test_a(servecheck_target): pass"})

    run = run_servecheck(tmp_path, "-k", "test_a.py")

    assert (run.exit_code, run.report["problems"]) == (1, [NOTHING]), run
    assert f"FAILED: {NOTHING}" in run.output


def test_their_marks_can_skip_a_check_and_cannot_excuse_one(tmp_path):
    conftest = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.skip if "live" in item.name else pytest.mark.xfail)
"""
    write_files(tmp_path, {"conftest.py": conftest})
    wrapped = "tensors.out-of-range:INT8-http-json"

    run = run_servecheck(
        tmp_path, f"{LIVE}:http", f"--servecheck-rule={wrapped}", "--servecheck-strict"
    )

    assert run.outcomes() == {"protocol.server-live:http": "not-run", wrapped: "failed"}
    assert run.exit_code == 1


def test_a_run_that_ends_early_fails_and_lists_the_rest(tmp_path):
    plugin = """
import pytest

def pytest_runtest_logfinish():
    pytest.exit("enough", returncode=0)
"""
    run = run_servecheck(write_files(tmp_path, {"impatient.py": plugin}), LIVE, "-p", "impatient")

    assert run.exit_code == 1, run
    assert list(run.outcomes().values()) == ["passed", "not-run"]
    assert run.report["problems"] == ["1 of 2 collected checks never reported a result."]


def test_a_drawn_failure_is_shrunk_and_its_repeat_line_runs_as_pasted(tmp_path):
    """The planted fault keeps only the low 16 bits."""
    home = write_files(tmp_path / "l'été 2026", {"sub/x": ""})
    check = "tensors.round-trip:INT32-grpc-raw"
    env = {
        **ENVIRONMENT,
        "PYTEST_ADDOPTS": " ".join([*PLUGIN, "--planted=tensors"]),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }

    first = run_servecheck(home, f"--servecheck-rule={check}", env=env, report="mon rapport")

    message = first.result(check)["message"]
    assert message in first.output
    [saved] = home.glob("mon rapport/inputs/*")
    assert load_tensors(saved)["x"].tolist() == [[2**15]]

    # With another number in the file, the repeat can only have read it.
    saved.write_text(saved.read_text().replace("AIAAAA==", "AAABAA=="))
    pasted = message.rpartition("\nRepeat")[2]
    again = run_command(home / "sub", ["sh", "-c", pasted], env=env)

    assert again.exit_code == 1, again
    assert "y[0, 0] is 0; expected 65536." in again.output
    assert "--servecheck-replay=" in again.output.rpartition("\nRepeat")[2]


def test_the_report_shows_malformed_json_refused_well_on_2_41_and_not_on_2_51(tmp_path):
    rule = "protocol.malformed-json-data"
    targets = "--servecheck-target=triton+local:2.41", "--servecheck-target=triton+local:24.10"

    run = run_servecheck(tmp_path, f"--servecheck-rule={rule}", *targets, report="out")

    assert run.exit_code == 0, run
    assert "triton+local:24.10 is Triton 24.10 (2.51.0) as a local process" in run.output
    report = json.loads((tmp_path / "out/report.json").read_bytes())
    assert (report["schema"], report["passed"], report["problems"]) == (2, True, [])
    old, new = report["targets"]
    assert (old["spec"], old["version"]) == ("triton+local:2.41", "2.41.0")
    assert new["stack"]["numpy"].startswith("1.")
    assert "--model-control-mode=explicit" in new["added_flags"]
    outcomes = [(each["target"], each["outcome"]) for each in report["results"]]
    assert outcomes == [(old["spec"], "passed")] * 4 + [(new["spec"], "known")] * 4
    known = run.result(f"{rule}:too-few", new["spec"])
    assert (known["model"], known["symptom"]) == ("identity_int32", "HTTP 500")
    assert known["message"].startswith(f"KNOWN {rule}:too-few: JSON numbers that do not fill")
    logs = [log.read_text() for log in (tmp_path / "out/logs").glob("*.log")]
    assert sum("successfully loaded 'identity_int32'" in log for log in logs) == 2
