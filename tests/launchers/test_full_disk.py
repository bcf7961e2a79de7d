"""A disk that is really full: the run fails, says why, and leaves nothing that could mislead."""

import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from pytest_servecheck.launchers.leftovers import OWNER_VARIABLE
from pytest_servecheck.report.folder import copy_logs
from tests.launchers.places import CONTAINER, PROCESS, containers_of, project_in, run_name
from tests.report.building import plain_report, store
from tests.running import PYTEST, SERVECHECK, read_report, run_command, write_files

CHECK = (*PYTEST, "--servecheck", "--servecheck-gpu=off", "--servecheck-rule=protocol.all-outputs")
FULL = "No space left on device"
# What the disk holds at the start and at the end is in a plain folder, since it is gone after.
_ON_SMALL_DISK = """
mount -t tmpfs -o "$0" none small && cp -r kept/. small && rm -r kept || exit 99
"$@"; code=$?
cp -r small kept; exit $code
"""
_FLOOD = """
import os

class TritonPythonModel:
    def initialize(self, args):
        for _ in range(256):
            try:
                os.write(2, b"x" * 8191 + b"\\\\n")
            except OSError:
                break

    def execute(self, requests):
        pass
"""
EARLIER = plain_report().model_dump_json(by_alias=True)
_FLOODING_PLUGIN = f'''
from dataclasses import replace
from pytest_servecheck.model_zoo.add_sub import ADD_SUB

def pytest_pyfunc_call(pyfuncitem):
    server = pyfuncitem.funcargs["server"]
    server.try_load(replace(ADD_SUB, name="floods", files={{"model.py": b"""{_FLOOD}"""}}))
    server.log()
'''


def on_small_disk(folder, limit, *command, env=None):
    """`small` is the disk while the command runs, and `kept` a copy of it."""
    own_mounts = ("unshare", "--user", "--map-root-user", "--mount")
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("needs a mount namespace, for a file system that is really full")
    for name in ("small", "kept"):
        (folder / name).mkdir(exist_ok=True)
    mounted = [*own_mounts, "sh", "-c", _ON_SMALL_DISK, limit]
    run = run_command(folder, [*mounted, *command], env=env, timeout_s=180)
    assert FULL in run.output, run
    assert "Traceback" not in run.output, run
    assert not list(folder.rglob("*.partial"))
    return run


def files_in(folder):
    return {each.name for each in folder.rglob("*") if each.is_file()}


def assert_nothing_runs(run):
    name = run_name(run)
    environments = [each.info["environ"] or {} for each in psutil.process_iter(["environ"])]
    assert not [env for env in environments if env.get(OWNER_VARIABLE, "").startswith(name)]
    assert not list(Path("/dev/shm").glob(f"{name}*"))


# With one inode for the disk, one for the earlier report and three for the logs.
@pytest.mark.parametrize("limit", ["size=20k", "nr_inodes=7"], ids=["page", "json"])
@pytest.mark.matrix
def test_a_report_that_does_not_fit_is_not_left_in_part(tmp_path, limit):
    write_files(tmp_path, {"kept/report.json": EARLIER})

    run = on_small_disk(tmp_path, limit, *CHECK, "--servecheck-report=small")

    assert run.exit_code == 1, run
    assert f"FAILED: Writing the report to {tmp_path}/small failed: {FULL}." in run.output
    left = {name for name in files_in(tmp_path / "kept") if not name.endswith(".log")}
    assert left == {"report.previous.json", "servecheck-logs.txt"}
    assert_nothing_runs(run)


@pytest.mark.matrix
def test_logs_that_do_not_fit_give_way_to_a_report_that_says_so(tmp_path):
    write_files(tmp_path, {"flooding.py": _FLOODING_PLUGIN})

    options = ("--servecheck-report=small", "-p", "flooding", "-k", "json")
    run = on_small_disk(tmp_path, "size=1m", *CHECK, *options)

    report = read_report(tmp_path / "kept")
    assert (run.exit_code, report["passed"]) == (1, False), run
    assert report["problems"] == [f"Copying the logs to {tmp_path}/small failed: {FULL}."]
    assert files_in(tmp_path / "kept") == {"report.json", "report.html", "summary.md"}


@pytest.mark.parametrize("log_bytes", [10, 10**5], ids=["page", "logs"])
def test_a_merge_that_does_not_fit_leaves_no_report(tmp_path, log_bytes):
    write_files(tmp_path, {"kept/report.json": EARLIER, "server.log": "x" * log_bytes})
    copy_logs([tmp_path / "server.log"], store(tmp_path / "job", plain_report()))

    run = on_small_disk(tmp_path, "size=20k", *SERVECHECK, "report", "job", "--out=small")

    assert run.exit_code == 2, run
    assert not files_in(tmp_path / "kept") & {"report.json", "report.html", "summary.md"}


@pytest.mark.parametrize(
    ("limit", "code"), [("size=4k", 4), ("size=12k", 1)], ids=["list", "start"]
)
def test_a_temporary_folder_without_room_is_named(tmp_path, limit, code):
    store(tmp_path / "out", plain_report())
    env = {"TMPDIR": tmp_path / "small"}

    run = on_small_disk(tmp_path, limit, *CHECK, "--servecheck-report=out", env=env)

    assert run.exit_code == code, run
    assert f"The temporary folder {tmp_path}/small cannot be written" in run.output
    assert not (read_report(tmp_path / "out") or {}).get("passed")


@pytest.mark.parametrize(
    "target", [PROCESS, pytest.param(CONTAINER, marks=[pytest.mark.docker, pytest.mark.matrix])]
)
def test_a_log_that_fills_the_temporary_folder_fails_one_check_and_ends_the_run(tmp_path, target):
    write_files(project_in(tmp_path), {"flooding.py": _FLOODING_PLUGIN})
    options = ("--servecheck-report=out", f"--servecheck-target={target}", "-p", "flooding")

    run = on_small_disk(tmp_path, "size=1m", *CHECK, *options, env={"TMPDIR": tmp_path / "small"})

    report = read_report(tmp_path / "out")
    first, *others = report["results"]
    assert (run.exit_code, report["passed"]) == (1, False), run
    assert (first["outcome"], "set TMPDIR" in first["message"]) == ("failed", True), run
    assert {each["outcome"] for each in others} == {"not-run"}
    assert_nothing_runs(run)
    if target == CONTAINER:
        assert not containers_of(run_name(run))
