"""Pulls by the real daemon, from a registry on loopback."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from testcontainers.core.config import testcontainers_config

from pytest_servecheck.core.progress import Work
from pytest_servecheck.launchers.container import images
from pytest_servecheck.launchers.container.daemon import connect
from tests.launchers.booting import failure_to_boot
from tests.launchers.container.registry import running_registry
from tests.launchers.places import docker, project_in
from tests.running import run_servecheck

pytestmark = pytest.mark.docker


@pytest.fixture
def registry():
    with running_registry() as registry:
        yield registry
    for name in docker("images", "--format={{.Repository}}:1", f"{registry.address}/*").split():
        docker("rmi", name)


def test_workers_share_one_pull_which_tells_its_progress_and_digest(
    registry, tmp_path, monkeypatch
):
    work = Work()
    monkeypatch.setattr(images, "current_work", lambda: work)
    name, told = f"{registry.address}/public:1", []

    with ThreadPoolExecutor() as workers:
        pulls = [
            workers.submit(images.pull_image, connect(), name, tmp_path, told.append) for _ in "ab"
        ]

    assert [pull.result().digest for pull in pulls] == [registry.manifest["digest"]] * 2
    assert sum("(once;" in line for line in told) == 1
    assert work.detail() == "3.0 MB of at least 3.0 MB"
    assert told[-1] == f"pulled {name}, 3.0 MB"


def test_the_mirror_of_docker_hub_is_used_for_its_names_only(registry, tmp_path, monkeypatch):
    monkeypatch.setattr(testcontainers_config, "hub_image_name_prefix", f"{registry.address}/")

    image = images.pull_image(connect(), "public:1", tmp_path, print)

    assert image.name == f"{registry.address}/public:1"
    assert images.pull_image(connect(), image.name, tmp_path, print) == image
    error = failure_to_boot(tmp_path, f"triton+image:{registry.address}/absent:1")
    assert error.cause.startswith(f"The image {registry.address}/absent:1 cannot be pulled")


@pytest.mark.parametrize(
    ("name", "cause", "fix"),
    [
        ("absent:1", "the registry has no such image", "Check the name and the tag"),
        ("private:1", "it is private", "docker login"),
        ("arm-only:1", "not published for this machine's architecture", "architecture"),
        ("foreign:1", "built for arm64, and the daemon runs on amd64", "--platform=linux/amd64"),
        ("public:1", "The image has no server on its PATH", "-sdk"),
        ("Upper:1", "refused to look up the image", ""),
    ],
)
def test_an_image_that_cannot_be_used_is_named(registry, tmp_path, name, cause, fix):
    error = failure_to_boot(tmp_path, f"triton+image:{registry.address}/{name}")

    assert cause in error.cause, error.evidence
    assert fix in error.fix


def test_a_registry_that_is_down_is_named(tmp_path):
    with running_registry() as registry:
        name = f"{registry.address}/public:1"

    assert (
        "cannot get it from its registry" in failure_to_boot(tmp_path, f"triton+image:{name}").cause
    )


def test_require_fails_before_a_pull_where_there_is_no_gpu(registry, tmp_path):
    if any(Path("/dev").glob("nvidia*")):
        pytest.skip("this machine has a GPU")
    target = f"--servecheck-target=triton+image:{registry.address}/public:1"

    run = run_servecheck(
        project_in(tmp_path), target, "--servecheck-gpu=require", "--servecheck-rule=loading.unload"
    )

    assert (run.exit_code, "has no NVIDIA GPU" in run.output) == (1, True), run
    assert registry.requests == []
