"""The parts of `tox -e gpu` that can be tested with no GPU."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from pytest_servecheck.environments.installer import python_environment
from pytest_servecheck.environments.interpreters import find_python
from pytest_servecheck.harness.plan import DEFAULT_TARGET
from pytest_servecheck.servers.triton.frameworks import requirements_for
from pytest_servecheck.servers.triton.wheels import WHEELS
from tests.gpu import files
from tests.gpu.borrowing import borrow
from tests.gpu.verdict import gpu_checks, judge
from tests.running import PROJECT, run_command, run_servecheck, write_files

OUR_PYTHON = "{}.{}".format(*sys.version_info)
STACK = {"gpu": "NVIDIA L4", "driver": "550.54"}
COMMAND = [sys.executable, "-m", "tests.gpu"]


def report(*outcomes, device="gpu", stack=STACK):
    results = [{"rule": "protocol.server-live", "case": "http", "outcome": "passed"}]
    results += [
        {"rule": "dlpack.gpu-accepted", "case": str(n), "outcome": outcome, "message": "Why."}
        for n, outcome in enumerate(outcomes)
    ]
    target = {"version": "2.51.0", "device": device, "stack": stack}
    return {"passed": "failed" not in outcomes, "targets": [target], "results": results}


def test_a_pass_names_the_hardware_and_what_was_left_out():
    result = judge(0, report("passed", "not-run"))

    assert (result["passed"], result["stack"]) == (True, STACK)
    assert result["left_out"] == {"dlpack.gpu-accepted:1": "Why."}


@pytest.mark.parametrize(
    ("exit_code", "written", "says"),
    [
        (0, report("passed", device="cpu"), "No server ran on a GPU"),
        (0, report("passed", stack={}), "could not be named"),
        (0, report(), "No check that needs a GPU ran"),
        (0, report("not-run", "unsupported"), "No check that needs a GPU ran"),
        (1, report("passed"), "pytest failed"),
        (0, report("passed", "failed"), "pytest failed"),
        (0, None, "No server ran on a GPU"),
    ],
)
def test_anything_less_fails(exit_code, written, says):
    result = judge(exit_code, written)

    assert (result["passed"], says in result["problems"][0]) == (False, True)


def test_the_gpu_checks_are_those_that_a_cpu_leaves_out(tmp_path):
    narrowed = ("-k", "gpu or cuda or cupy or tensorrt or (framework and torch)")
    options = ("--servecheck-only=dlpack,loading", "--servecheck-gpu=off", *narrowed)

    results = run_servecheck(tmp_path, *options).results

    left_out = [each for each in results if "No GPU is in use" in each["message"]]
    assert gpu_checks(results) == left_out
    assert 0 < len(left_out) < len(results)


def test_the_files_are_those_of_the_default_server():
    wheel = WHEELS[f"{DEFAULT_TARGET.rpartition(':')[2]}.0"]

    assert wheel.requirement == files.TRITON
    assert set(files.PYTHONS) <= set(wheel.pythons)
    assert requirements_for((), (), "3.12") == [files.NUMPY]


def test_a_part_that_did_not_arrive_is_named_and_no_old_result_stays(tmp_path):
    write_files(tmp_path, {"files/triton/a.whl": "", "out/result.json": '{"passed": true}'})
    places = (f"--files={tmp_path / 'files'}", f"--out={tmp_path / 'out'}")

    run = run_command(PROJECT, [*COMMAND, *places])

    assert (run.exit_code, "lacks the wheels of: uv, python3." in run.output) == (1, True), run
    assert not (tmp_path / "out/result.json").exists()


def test_only_a_framework_that_can_be_imported_is_lent(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVECHECK_CACHE_DIR", str(tmp_path / "cache"))
    venv.create(tmp_path / "machine")
    home = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "machine"}))
    packages = {
        "torch/__init__.py": "import its_helper",
        "its_helper.py": "",
        "numpy/__init__.py": "",
        "cupy/__init__.py": "raise ImportError('made for NumPy 2')",
    }
    write_files(home, packages)

    wheel, notes = borrow(str(tmp_path / "machine/bin/python"), tmp_path)

    servers = python_environment(find_python((OUR_PYTHON,)), [wheel.as_uri()], print)
    code = "import importlib.util as u, torch; print(u.find_spec('cupy'), u.find_spec('numpy'))"
    assert subprocess.check_output([servers / "bin/python", "-c", code]) == b"None None\n"
    assert "made for NumPy 2" in notes[1]


@pytest.mark.matrix
@pytest.mark.skipif(any(Path("/dev").glob("nvidia*")), reason="this machine has a GPU")
def test_fetched_files_start_a_server_and_the_lack_of_a_gpu_fails_the_run(tmp_path):
    folder = f"--files={tmp_path / 'files'}"
    subprocess.run([*COMMAND, "fetch", folder], cwd=PROJECT, check=True, timeout=900)

    done = subprocess.run([*COMMAND, folder, f"--out={tmp_path}"], cwd=PROJECT, timeout=900)

    result = json.loads((tmp_path / "result.json").read_text())
    assert (done.returncode, result["problems"][0]) == (1, "No server ran on a GPU.")
    assert result["stack"]["build"] == files.TRITON
