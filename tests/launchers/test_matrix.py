"""Several targets in one run, with and without xdist."""

import re
from collections import Counter

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.harness.plan import make_plan
from tests.launchers.places import CONTAINER, both_launchers, containers_of, project_in, run_name
from tests.running import PROJECT, run_servecheck, selector_of, write_files

pytestmark = pytest.mark.slow

RULES = ("--servecheck-rule=protocol.all-outputs", "--servecheck-rule=tensors.int64-exact")
_NAMED = """
[tool.servecheck.targets]
first = { spec = "triton+local:2.51" }
broken = { spec = "triton+local:2.51", arguments = ["--no-such-flag"] }
last = { spec = "triton+local:2.41" }
"""
_COUNTS_SERVERS = """
import psutil

def test_one_server_at_a_time(servecheck_server):
    processes = psutil.Process().children(recursive=True)
    assert [each.name() for each in processes].count("tritonserver") == 1
"""


def outcomes(run):
    return {
        (each["target"], selector_of(each)): (each["outcome"], each["symptom"])
        for each in run.results
    }


@pytest.mark.parametrize(
    ("spec", "releases"),
    [
        ("triton+local:2.36..2.51", "2.36 2.39 2.41 2.43 2.46 2.49 2.51"),
        ("triton+local:23.11..24.02", "23.12 24.02"),
        ("triton:20.11..21.03", "20.11 20.12 21.02 21.03"),
    ],
)
def test_a_range_gives_each_release_in_it(tmp_path, spec, releases):
    plan = make_plan({"target": [spec, spec]}, tmp_path)

    assert [target.what for target in plan.targets] == releases.split()


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ("triton:24.12..24.01", "runs backwards"),
        ("triton+local:22.01..22.05", "use the image: triton:22.01..22.05"),
        ("triton:24.01..99.01", "cannot be out yet"),
        ("triton:24.13", "is no Triton release"),
    ],
)
def test_a_bad_range_is_named(tmp_path, spec, says):
    with pytest.raises(BadInput, match=says):
        make_plan({"target": [spec]}, tmp_path)


@pytest.mark.parametrize("workers", [pytest.param("0", marks=pytest.mark.matrix), "2"])
def test_a_target_that_cannot_start_fails_once_and_the_others_go_on(tmp_path, workers):
    write_files(project_in(tmp_path, _NAMED), {"test_own.py": _COUNTS_SERVERS})

    run = run_servecheck(tmp_path, *RULES, "-n", workers, report="report")

    counts = Counter((result["target"], result["outcome"]) for result in run.results)
    each = len(run.results) // 3
    assert counts == {
        ("first", "passed"): each,
        ("broken", "not-run"): each,
        ("last", "passed"): each,
    }
    # The user's test comes first, so it is the one that fails.
    assert re.search(rf"{2 * each + 2} passed, {each} skipped, 1 error", run.output), run
    assert "Nothing was exercised on broken." in run.report["problems"]
    started = Counter(log.name.partition("-")[0] for log in (tmp_path / "report/logs").glob("*"))
    # One server each is for the survey, for the user's test and for the suite.
    assert started == {"broken": 1, "first": 3, "last": 3}


@both_launchers
def test_a_dead_worker_fails_its_check_and_loses_no_other(tmp_path, target):
    victim = "protocol.all-outputs:grpc-typed"
    options = (f"--servecheck-target={target}", "-p", "tests.launchers.sabotage", "-n", "2")

    run = run_servecheck(
        project_in(tmp_path),
        *RULES,
        *options,
        env={"PYTHONPATH": PROJECT, "KILL_THE_WORKER_AT": victim},
    )

    seen = run.outcomes()
    assert (run.exit_code, seen.pop(victim), set(seen.values())) == (1, "failed", {"passed"}), run
    assert "crashed" in run.result(victim)["message"]
    assert target != CONTAINER or not containers_of(run_name(run))


def test_a_check_that_never_reports_fails_the_run(tmp_path):
    victim = "protocol.all-outputs:http-json"
    options = ("-p", "tests.launchers.sabotage", "-n", "1", "--max-worker-restart=0")

    run = run_servecheck(
        tmp_path, *RULES, *options, env={"PYTHONPATH": PROJECT, "KILL_THE_WORKER_AT": victim}
    )

    assert (run.exit_code, set(run.outcomes().values())) == (1, {"failed", "not-run"}), run
    assert any("never reported a result" in problem for problem in run.report["problems"])


@pytest.mark.matrix
def test_seven_releases_give_the_same_results_with_workers_as_without(tmp_path):
    serial, shared = (
        run_servecheck(
            tmp_path, "--servecheck-target=triton+local:2.36..2.51", "-n", workers, timeout_s=3000
        )
        for workers in ("0", "2")
    )

    assert (serial.exit_code, shared.exit_code) == (0, 0), (serial, shared)
    assert outcomes(serial) == outcomes(shared)
    assert len({each["target"] for each in serial.results if each["outcome"] == "known"}) == 7
