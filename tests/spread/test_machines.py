"""xdist's workers: on this machine, and on hosts that share no folder with the controller."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_servecheck.cli import main
from pytest_servecheck.servers.triton.local import installed_program
from tests.committing import commit
from tests.running import PROJECT, run_command, run_servecheck, write_files
from tests.spread.hosts import copy_to_hosts, run_on_hosts
from tests.spread.repository import FEW_RULES, GATE, LIVE, substance, write_gate
from tests.user_models.writing import model, write_project

OUTPUTS = "--servecheck-rule=model.outputs"
KILLING = ("-p", "tests.launchers.sabotage")
SECRET = "kq7Zp2Lw9xTn4Vb8"
TWO = {"left": model(), "right": model('return {"y": 3 * x}')}
_TWO_GPUS = "#!/bin/sh\necho '0, GPU-a, L4, 550'\necho '1, GPU-b, L4, 550'\n"
_NOTING_SEATS = """
import json, pytest
from pytest_servecheck.plugin.state import CHECK
from pytest_servecheck.plugin.worker import WORKER

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    check = item.stash[CHECK]
    with open("seats.jsonl", "a") as notes:
        row = [item.config.stash[WORKER].seat, check.model, check.target.is_baseline]
        print(json.dumps(row), file=notes)
    pytest.skip("only its place counts")
"""


@pytest.mark.slow
def test_the_report_has_the_recordings_and_masked_logs_of_each_host(tmp_path):
    telling = model(at_load='print(os.environ["API_TOKEN"], flush=True)')
    project = write_project(tmp_path / "controller/project", {**TWO, "left": telling})
    for copy in copy_to_hosts(tmp_path):
        write_files(copy.parent, {"variables": f"export API_TOKEN={SECRET}"})

    run = run_on_hosts(tmp_path, *GATE, OUTPUTS)

    assert (run.exit_code, list(run.outcomes().values())) == (0, ["passed"] * 2), run
    assert main(["compare", str(project / "report"), str(project / "report")]) == 0
    logs = {log.name: log.read_text() for log in (project / "report/logs").iterdir()}
    assert {name.rpartition("-")[2] for name in logs} == {"gw0.log", "gw1.log"}
    assert "***" in "".join(logs.values())
    assert SECRET not in "".join(logs.values()) + run.output
    for host in ("host1", "host2"):
        [folder] = (tmp_path / host / "temp").glob("servecheck-run-*")
        assert not (folder / "scratch").exists()


@pytest.mark.matrix
def test_each_host_gets_its_part_of_a_stored_baseline(tmp_path):
    project = write_project(tmp_path / "controller/project", TWO)
    assert not run_servecheck(project, *GATE, OUTPUTS, report="../old").exit_code
    write_project(project, {"right": model()})
    copy_to_hosts(tmp_path)

    run = run_on_hosts(tmp_path, *GATE, OUTPUTS, "--servecheck-baseline=../old")

    [verdict] = run.report["verdicts"]
    assert (run.exit_code, verdict["models_compared"], verdict["errors"]) == (1, 2, []), run
    assert [each["case"] for each in verdict["blocking"]] == ["right"]


@pytest.mark.matrix
def test_workers_here_and_on_hosts_give_the_verdict_of_one_process(tmp_path):
    project = write_gate(tmp_path / "controller/project", unchanged=2)
    copy_to_hosts(tmp_path)
    options = (*GATE, LIVE, *FEW_RULES, "--servecheck-rule=protocol.server-live")

    alone, here = (run_servecheck(project, *options, workers) for workers in ("-n0", "-n2"))
    far = run_on_hosts(tmp_path, *options)

    assert substance(alone.report) == substance(here.report) == substance(far.report), far


@pytest.mark.matrix
def test_each_host_takes_the_controllers_commit(tmp_path):
    project = write_project(tmp_path / "controller/project", TWO)
    commit(project)
    write_project(project, {"right": model()})
    commit(copy_to_hosts(tmp_path)[1])

    run = run_on_hosts(tmp_path, *GATE, OUTPUTS, "--servecheck-baseline-models=git:HEAD")

    [verdict] = run.report["verdicts"]
    assert ([each["case"] for each in verdict["blocking"]], verdict["errors"]) == (["right"], []), (
        run
    )


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"models/right/1/model.py": "# as it was last week"}, "on host2 differs from this"),
        ({"pyproject.toml": "[tool.servecheck]\nstrict = true\n"}, "in its settings"),
        ({"pyproject.toml": "[tool.servecheck]\nstrickt = true\n"}, "on host2: "),
    ],
    ids=["model", "settings", "bad-settings"],
)
def test_a_host_with_other_files_is_refused(tmp_path, files, says):
    write_project(tmp_path / "controller/project", TWO)
    write_files(copy_to_hosts(tmp_path)[1], files)

    run = run_on_hosts(tmp_path, *GATE, OUTPUTS)

    assert (run.exit_code, run.report) == (pytest.ExitCode.USAGE_ERROR, None), run
    assert says in run.output


@pytest.mark.matrix
def test_a_failure_on_a_host_is_repeated_from_the_controller(tmp_path):
    fragile = model('x.any() or os._exit(1)\nreturn {"y": x}')
    project = write_project(tmp_path / "controller/project", {"m": fragile})
    copy_to_hosts(tmp_path)

    run = run_on_hosts(tmp_path, *GATE, "--servecheck-rule=model.edge-inputs")

    words = shlex.split(run.result("model.edge-inputs:m")["message"].partition("Repeat")[2])
    [saved] = (Path(word.partition("=")[2]) for word in words if "-replay=" in word)
    assert (saved.parent, saved.exists()) == (project / "report/inputs", True)


@pytest.mark.matrix
@pytest.mark.parametrize("where", ["here", "on-hosts"])
def test_a_gate_that_loses_a_worker_gives_no_verdict(tmp_path, where):
    project = write_project(tmp_path / "controller/project", TWO)
    assert not run_servecheck(project, *GATE, OUTPUTS, report="../old").exit_code
    copy_to_hosts(tmp_path)
    options = (*GATE, OUTPUTS, "--servecheck-baseline=../old", *KILLING)
    env = {"PYTHONPATH": PROJECT, "KILL_THE_WORKER_AT": "model.outputs:right"}

    if where == "here":
        run = run_servecheck(project, *options, "-n2", env=env)
    else:
        run = run_on_hosts(tmp_path, *options, env=env)

    [verdict] = run.report["verdicts"]
    assert (bool(run.exit_code), verdict["safe"], run.report["passed"]) == (True, False, False), run
    assert any("was lost in" in text for text in verdict["errors"])
    assert "NO VERDICT" in run.output


@pytest.mark.matrix
def test_only_as_many_workers_take_models_as_there_are_gpus(tmp_path):
    write_project(tmp_path, {f"m{n}": model() for n in range(6)})
    write_files(tmp_path, {"bin/nvidia-smi": _TWO_GPUS, "seats.py": _NOTING_SEATS})
    (tmp_path / "bin/nvidia-smi").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": None}
    options = ("--servecheck-models=models", "--servecheck-baseline-models=models", OUTPUTS)

    run = run_servecheck(tmp_path, *options, "-p", "seats", "-n3", env=env)

    rows = [json.loads(line) for line in (tmp_path / "seats.jsonl").read_text().splitlines()]
    assert {seat for seat, *_ in rows} == {0, 1}, run
    for seat in (0, 1):
        own = [(name, is_baseline) for at, name, is_baseline in rows if at == seat]
        names = [name for name, _ in own[:3]]
        assert own == [(name, is_baseline) for is_baseline in (True, False) for name in names]


def test_under_sshd_the_shell_that_starts_a_model_keeps_its_path(tmp_path):
    write_files(tmp_path, {".bashrc": "PATH=/opt/conda/bin"})
    own = installed_program(tmp_path / "tritonserver", SimpleNamespace(scratch=tmp_path)).env
    env = {"HOME": tmp_path, "SSH_CLIENT": "10.99.1.1 1 22", "SHLVL": None, **own}

    run = run_command(tmp_path, ["bash", "-c", 'echo "$PATH"'], env=env)

    assert run.output.strip() == own["PATH"]
