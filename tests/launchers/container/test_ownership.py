"""Which containers the reaper takes, on the real daemon."""

import os
import subprocess

import pytest

from pytest_servecheck.launchers.container import ownership
from pytest_servecheck.launchers.container.daemon import connect
from tests.launchers.container.support import TEST_IMAGE, unique_name
from tests.launchers.places import docker

pytestmark = pytest.mark.docker


def dead_pid():
    with subprocess.Popen(["true"]) as process:
        return str(process.pid)


def test_only_containers_whose_owner_is_surely_dead_are_removed():
    run = unique_name()
    ours = ownership.owner_labels(connect(), run)
    elsewhere = {**ours, ownership.PID_SPACE: "another machine", ownership.PID: dead_pid()}
    labels = {
        "dead-process": {**ours, ownership.PID: dead_pid()},
        "dead-owner-container": {**elsewhere, ownership.OWNER_CONTAINER: "0" * 64},
        "live-process": {**ours, ownership.PID: str(os.getpid())},
        "another-machine": elsewhere,
        "not-ours": {"org.testcontainers": "true", ownership.PID: dead_pid()},
    }
    try:
        for name, pairs in labels.items():
            flags = [f"--label={key}={value}" for key, value in pairs.items()]
            docker("create", f"--name={run}-{name}", *flags, TEST_IMAGE)

        ownership.reap_containers(connect())

        left = docker("ps", "--all", f"--filter=name={run}", "--format={{.Names}}").split()
    finally:
        docker("rm", "--force", *(f"{run}-{name}" for name in labels), stderr=subprocess.DEVNULL)
    assert sorted(left) == [
        f"{run}-{name}" for name in ("another-machine", "live-process", "not-ours")
    ]
