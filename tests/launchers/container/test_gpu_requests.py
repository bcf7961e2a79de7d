"""The GPU request that reaches the daemon, on a machine whose daemon has none to give."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_servecheck.core.launch import GpuWish
from pytest_servecheck.launchers.base import GpuRefused
from pytest_servecheck.launchers.container.daemon import Daemon, connect
from pytest_servecheck.launchers.container.devices import asking_for
from tests.launchers.booting import booted, failure_to_boot
from tests.launchers.container.support import create_requests, daemon_over_tcp, derived_image
from tests.launchers.places import CONTAINER, project_in
from tests.launchers.test_gpus import NVIDIA_SMI
from tests.running import run_servecheck, write_files

pytestmark = [
    pytest.mark.docker,
    pytest.mark.skipif(any(Path("/dev").glob("nvidia*")), reason="this machine has a GPU"),
]
# The daemon overlooks a key that it does not know, as early Podman overlooks Docker's request.
IGNORE_THE_REQUEST = {b'"DeviceRequests"': b'"IgnoredRequest"'}


def requested(daemon):
    return [request["HostConfig"].get("DeviceRequests") for request in create_requests(daemon)]


def docker_request(count, ids):
    return [
        {"Driver": "", "Count": count, "DeviceIDs": ids, "Capabilities": [["gpu"]], "Options": {}}
    ]


@pytest.fixture(scope="module")
def image_that_lists_gpus(tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("root"), {"usr/bin/nvidia-smi": NVIDIA_SMI})
    (root / "usr/bin/nvidia-smi").chmod(0o755)
    root.chmod(0o755)
    with derived_image(root) as image:
        yield f"triton+image:{image}"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("", docker_request(-1, [])), ("gpus = [0, 2]", docker_request(0, ["0", "2"]))],
)
def test_the_daemon_is_asked_as_docker_documents_and_its_refusal_is_named(
    tmp_path, monkeypatch, settings, expected
):
    with daemon_over_tcp(monkeypatch) as daemon:
        error = failure_to_boot(tmp_path, CONTAINER, settings, gpu=True)

    assert requested(daemon) == [expected]
    assert isinstance(error, GpuRefused)
    assert "no GPU runtime" in error.cause
    assert "NVIDIA Container Toolkit" in error.fix


@pytest.mark.parametrize("version", ["5.4.0", "5.10.1-dev", "6.0.0"])
def test_podman_is_asked_for_cdi_devices(version):
    podman = SimpleNamespace(is_podman=True, version={"Version": version})

    [request] = asking_for(podman, ["GPU-a"]).requests

    assert (request["Driver"], request["DeviceIDs"]) == ("cdi", ["nvidia.com/gpu=GPU-a"])


def as_podman(monkeypatch, version):
    monkeypatch.setattr(Daemon, "is_podman", True)
    monkeypatch.setitem(connect().version, "Version", version)


def test_an_earlier_podman_is_named_as_the_cause(tmp_path, monkeypatch):
    with daemon_over_tcp(monkeypatch):
        as_podman(monkeypatch, "5.3.2")
        error = failure_to_boot(tmp_path, CONTAINER, gpu=True)

    assert isinstance(error, GpuRefused)
    assert "Podman 5.3.2 ignores a request for GPUs" in error.cause


def test_an_earlier_podman_that_shows_gpus_is_told_which_by_a_variable(
    tmp_path, monkeypatch, image_that_lists_gpus
):
    with daemon_over_tcp(monkeypatch) as daemon:
        as_podman(monkeypatch, "4.9.3")
        with booted(tmp_path, image_that_lists_gpus, gpu=True, worker=1):
            assert "NVIDIA_VISIBLE_DEVICES=GPU-second" in create_requests(daemon)[-1]["Env"]


@pytest.mark.parametrize(("settings", "wish"), [("gpus = [0, 1]", GpuWish()), ("", GpuWish(2))])
def test_a_server_gets_all_the_gpus_that_are_asked_for(
    tmp_path, monkeypatch, image_that_lists_gpus, settings, wish
):
    with (
        daemon_over_tcp(monkeypatch, IGNORE_THE_REQUEST) as daemon,
        booted(tmp_path, image_that_lists_gpus, settings, gpu=True, worker=1, gpus=wish) as server,
    ):
        assert requested(daemon)[-1] == docker_request(0, ["GPU-first", "GPU-second"])
        assert server.launcher.stack()["gpu"] == "NVIDIA A10 and NVIDIA L4"


def test_off_never_asks_and_hides_the_gpus(tmp_path, monkeypatch):
    with daemon_over_tcp(monkeypatch) as daemon, booted(tmp_path, CONTAINER, gpu=False):
        request = create_requests(daemon)[-1]

    assert not request["HostConfig"].get("DeviceRequests")
    assert "NVIDIA_VISIBLE_DEVICES=void" in request["Env"]


def test_each_worker_asks_for_its_own_gpu(tmp_path, monkeypatch, image_that_lists_gpus):
    with (
        daemon_over_tcp(monkeypatch, IGNORE_THE_REQUEST) as daemon,
        booted(tmp_path, image_that_lists_gpus, gpu=True, worker=3) as server,
    ):
        stack = server.launcher.stack()

    assert docker_request(0, ["GPU-second"]) in requested(daemon)
    assert (stack["gpu"], stack["driver"]) == ("NVIDIA L4", "550.54")


def test_a_gpu_that_the_server_does_not_use_is_not_reported(
    tmp_path, monkeypatch, image_that_lists_gpus
):
    options = (
        f"--servecheck-target={image_that_lists_gpus}",
        "--servecheck-rule=protocol.all-outputs",
    )
    with daemon_over_tcp(monkeypatch, IGNORE_THE_REQUEST):
        run = run_servecheck(project_in(tmp_path), *options)

    [target] = run.report["targets"]
    assert (run.exit_code, target["device"], "gpu" in target["stack"]) == (0, "cpu", False), run
    assert "placed no model on it" in target["notices"][0]
