"""A check that runs ahead in a lane ends as it would have in its turn."""

import psutil
import pytest

from pytest_servecheck.launchers.leftovers import OWNER_VARIABLE
from tests.launchers.places import run_name
from tests.running import PROJECT, run_servecheck, selector_of, write_files

# It has a server of its own, and loads `from_windows`.
VICTIM = "loading.config-line-ends"
SOME = [
    f"--servecheck-rule={rule}"
    for rule in (
        "protocol.model-ready",
        VICTIM,
        "loading.refusal-names-cause",
        "loading.auto-complete:tensorflow",
        "batching.sizes",
        "dlpack.empty-accepted",
        "lifecycle.stream-responses",
    )
]


def watched(folder, *options, trick=None):
    """The run, and by model the thread that loaded it and whether pytest's variable was set."""
    folder.mkdir(exist_ok=True)
    env = {"PYTHONPATH": PROJECT, "TRICK": trick}
    run = run_servecheck(folder, "-p", "tests.plugin.lane_watcher", *SOME, *options, env=env)
    lines = (folder / "loads.txt").read_text().splitlines()
    return run, {name: tuple(seen) for name, *seen in map(str.split, lines)}


def facts(run):
    keys = ("outcome", "symptom", "seen", "model", "hosted", "exercised", "defect")
    return [(selector_of(each), *map(each.get, keys)) for each in run.results]


def test_the_results_are_those_of_a_run_without_lanes(tmp_path):
    ahead, loads = watched(tmp_path / "ahead")
    in_turn, loads_in_turn = watched(tmp_path / "in turn", "--servecheck-lanes=0")

    assert (ahead.exit_code, facts(ahead)) == (0, facts(in_turn)), ahead
    assert {"passed", "known", "not-run"} <= set(ahead.outcomes().values())
    assert loads["add_sub"][0] == "pytest"
    # Were the variable set, it would also be removed under the threads that read the others.
    assert loads["from_windows"] == loads["repeat"] == ("lane", "False")
    assert set(loads_in_turn.values()) == {("pytest", "True")}


def test_each_worker_runs_only_its_own_checks_ahead(tmp_path):
    run, loads = watched(tmp_path, "-n", "2")

    assert run.exit_code == 0, run
    assert "lane" in {where for where, _ in loads.values()}
    assert (tmp_path / "loads.txt").read_text().count("from_windows") == 1


@pytest.mark.parametrize(
    ("trick", "says"), [("kill", "ended by SIGKILL"), ("break", "KeyError: 'a bug in the check'")]
)
def test_a_fault_in_a_lane_fails_that_check_alone(tmp_path, trick, says):
    run, loads = watched(tmp_path, trick=trick)

    failed = [name for name, outcome in run.outcomes().items() if outcome == "failed"]
    assert (run.exit_code, failed, loads["from_windows"][0]) == (1, [VICTIM], "lane"), run
    assert says in run.result(VICTIM)["message"]
    assert run.result(VICTIM)["message"] in run.output


def test_ctrl_c_ends_the_lanes_and_what_they_did_is_no_pass(tmp_path):
    run, _ = watched(tmp_path, trick="interrupt")

    assert (run.exit_code, run.report["passed"]) == (pytest.ExitCode.INTERRUPTED, False), run
    assert run.outcomes()[VICTIM] == "not-run"
    environments = [each.info["environ"] or {} for each in psutil.process_iter(["environ"])]
    assert not [env for env in environments if run_name(run) in env.get(OWNER_VARIABLE, "")]


def test_a_check_that_the_user_skips_is_not_run_ahead(tmp_path):
    conftest = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        if "windows" in item.name:
            item.add_marker(pytest.mark.skip)
"""
    run, loads = watched(write_files(tmp_path, {"conftest.py": conftest}))

    assert run.exit_code == 0, run
    assert (run.outcomes()[VICTIM], "from_windows" in loads) == ("not-run", False)
