"""Whatever befalls a real server, one check is blamed, the rest run, and nothing is left."""

import re
from pathlib import Path

import psutil
import pytest

from pytest_servecheck.launchers.leftovers import OWNER_VARIABLE
from tests.launchers.places import CONTAINER, PROCESS, SETTINGS, containers_of, run_name
from tests.launchers.sabotage import MISHAPS
from tests.running import PROJECT, run_servecheck


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(PROCESS, id="process"),
        pytest.param(CONTAINER, marks=pytest.mark.docker, id="container"),
    ],
)
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mishaps")
    (folder / "pyproject.toml").write_text(SETTINGS.replace("2g", "600m"))
    rules = [f"--servecheck-rule={selector.partition(':')[0]}" for selector in MISHAPS]
    options = [f"--servecheck-target={request.param}", "-p", "tests.launchers.sabotage", *rules]
    run = run_servecheck(folder, *options, env={"PYTHONPATH": PROJECT}, report="report")
    return run, folder


@pytest.mark.parametrize(
    ("selector", "symptom", "says"),
    [
        ("protocol.model-ready:http", "server died", "ended by SIGKILL"),
        ("protocol.all-outputs:http-json", "hang", "3 s"),
        ("protocol.tensor-metadata:http", "out of memory", "memory cap of 600.0MiB"),
        ("protocol.input-order:http-json", "server died", "more than 64 MiB of log"),
        ("protocol.shape-includes-batch:http-json", "hang", "2 s"),
    ],
    ids=["killed", "frozen", "out-of-memory", "log-flood", "endless-load"],
)
def test_the_mishap_is_named(run, selector, symptom, says):
    result = run[0].result(selector)

    assert (result["outcome"], result["symptom"]) == ("failed", symptom), result["message"]
    assert says in result["message"]


@pytest.mark.parametrize(
    ("selector", "cause", "fix"),
    [
        ("protocol.all-outputs:http-json", "answers no health call either", "is paused"),
        ("protocol.shape-includes-batch:http-json", "model never_loads is stuck", "load-timeout"),
    ],
    ids=["frozen", "endless-load"],
)
def test_a_frozen_server_is_told_from_a_model_that_hangs(run, selector, cause, fix):
    fields = dict(re.findall(r"(?m)^(Cause|Fix) +(.*)", run[0].result(selector)["message"]))

    assert cause in fields["Cause"]
    assert fix in fields["Fix"]


def test_every_other_check_passes_on_a_fresh_server(run):
    others = {name: outcome for name, outcome in run[0].outcomes().items() if name not in MISHAPS}

    assert run[0].exit_code == 1
    assert set(others.values()) == {"passed"}
    assert len(others) > len(MISHAPS)
    assert run[0].report["problems"] == []


def test_each_log_is_kept_and_a_flood_is_cut_down(run):
    logs = list((run[1] / "report/logs").glob("*.log"))

    assert len(logs) == len(MISHAPS) + 1
    assert max(log.stat().st_size for log in logs) < 9 * 2**20
    assert sum("servecheck left out" in log.read_text() for log in logs) == 1


def test_nothing_is_left(run):
    name = run_name(run[0])
    environments = [each.info["environ"] or {} for each in psutil.process_iter(["environ"])]

    assert not [env for env in environments if env.get(OWNER_VARIABLE, "").startswith(name)]
    assert not list(Path("/dev/shm").glob(f"{name}*"))
    if run[0].report["targets"][0]["spec"] == CONTAINER:
        assert not containers_of(name)
