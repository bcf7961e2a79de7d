"""pytest itself in a container of the test image."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.launchers.container.support import SOCKET, TEST_IMAGE, unique_name
from tests.launchers.places import CONTAINER, docker, project_in
from tests.running import PROJECT, Run, read_report

pytestmark = [
    pytest.mark.docker,
    pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the image has Python 3.11"),
]
# A virtual environment that holds what ours does, with nothing to download.
_ACTIVATE = """
python3 -m venv --without-pip /tmp/venv && . /tmp/venv/bin/activate &&
printf '/work/package\\n/site\\n' > /tmp/venv/lib/python3.11/site-packages/ours.pth &&
exec python -m pytest -p no:cacheprovider --servecheck --servecheck-report=/work/report "$@"
"""


def run_inside(folder, docker_options, *arguments):
    package = project_in(folder) / "package/pytest_servecheck"
    shutil.copytree(PROJECT / "pytest_servecheck", package)
    for name in ("conformance", "model_zoo"):
        shutil.copytree(PROJECT / name, package / name)
    (folder / "report").mkdir()
    for path in (folder, folder / "report"):
        path.chmod(0o777)
    mounts = [f"--volume={folder}:/work", f"--volume={sysconfig.get_path('purelib')}:/site:ro"]
    command = ["docker", "run", "--rm", "--memory=2g", "--workdir=/work", *mounts, *docker_options]
    command += [TEST_IMAGE, "timeout", "500", "bash", "-c", _ACTIVATE, "pytest", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return Run(done.returncode, done.stdout, read_report(folder / "report"))


def test_without_docker_or_privileges_the_images_own_server_is_checked(tmp_path):
    run = run_inside(
        tmp_path,
        ["--user=4321", "--cap-drop=ALL", "--network=none", "--read-only", "--tmpfs=/tmp:exec"],
        "--servecheck-target=triton+local:/opt/tritonserver/bin/tritonserver",
        "--servecheck-only=protocol",
    )

    assert run.exit_code == 0, run
    assert sum(result["exercised"] for result in run.results) >= 150
    # Debian's NumPy, and not that of pytest's environment.
    assert run.report["targets"][0]["stack"]["numpy"] == "1.24.2"


def test_a_server_is_reached_over_the_network_that_pytest_is_on(tmp_path):
    # No port can be published from an internal network, so only a direct route works.
    network = docker("network", "create", "--internal", unique_name())
    try:
        run = run_inside(
            tmp_path,
            [f"--network={network}", f"--volume={SOCKET}:{SOCKET}"],
            f"--servecheck-target={CONTAINER}",
            "--servecheck-rule=protocol.all-outputs",
        )
    finally:
        docker("network", "rm", network)

    assert (run.exit_code, set(run.outcomes().values())) == (0, {"passed"}), run


@pytest.mark.parametrize(
    ("docker_options", "says"),
    [
        ([], "No container daemon answers at unix:///var/run/docker.sock"),
        (
            ["--user=4321", f"--volume={SOCKET}:{SOCKET}"],
            "no permission to use the container daemon",
        ),
    ],
    ids=["no-daemon", "no-permission"],
)
def test_a_daemon_that_is_out_of_reach_is_named(tmp_path, docker_options, says):
    run = run_inside(
        tmp_path,
        ["--network=none", *docker_options],
        f"--servecheck-target={CONTAINER}",
        "--servecheck-rule=protocol.server-live",
    )

    assert (run.exit_code, says in run.output, "Traceback" in run.output) == (1, True, False), run
    assert sorted(run.outcomes().values()) == ["failed", "not-run"]


# Each hoard ends by itself, and the container's limit keeps it from the machine.
HOARDING = """
from dataclasses import replace
from pytest_servecheck.model_zoo.add_sub import ADD_SUB

CODE = '''
import os, time

class TritonPythonModel:
    def initialize(self, args):
        self.held = [(os.urandom(2**20) * 8, time.sleep(0.04)) for _ in range(%d // 8)]

    def execute(self, requests):
        pass
'''

def hoard(megabytes):
    return replace(ADD_SUB, name="hoard", files={"model.py": (CODE % megabytes).encode()})

def test_alone(servecheck_start_server):
    servecheck_start_server().load(hoard(3000))

def test_beside_another(servecheck_start_server):
    servecheck_start_server().load(hoard(800))
    servecheck_start_server().load(hoard(3000))
"""


def test_with_no_setting_a_runaway_is_ended_before_the_cgroup_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.launchers.places.SETTINGS", "[tool.servecheck]\n")
    (tmp_path / "test_hoards.py").write_text(HOARDING)

    run = run_inside(
        tmp_path,
        ["--network=none", "--memory=3g", "--memory-swap=3g"],
        "--servecheck-target=triton+local:/opt/tritonserver/bin/tritonserver",
        "--servecheck-rule=protocol.model-ready",
        "test_hoards.py",
    )

    assert "more than its memory cap of 2.5GiB" in run.output, run
    assert "the largest of its servers was killed" in run.output, run
