"""An image derived from the test image, and a look at what reaches the daemon."""

import json
import re
import uuid
from contextlib import contextmanager

from tests.images import IMAGE
from tests.launchers.forwarder import forwarding
from tests.launchers.places import docker

TEST_IMAGE = IMAGE.format(release="24.10")
SOCKET = "/var/run/docker.sock"


def unique_name():
    return f"servecheck-test-{uuid.uuid4().hex[:12]}"


@contextmanager
def derived_image(folder):
    """The test image, with `folder` copied over its root."""
    name = unique_name()
    docker("create", f"--name={name}", TEST_IMAGE)
    try:
        docker("cp", f"{folder}/.", f"{name}:/")
        docker("commit", name, name)
        yield name
    finally:
        docker("rm", name)
        docker("rmi", name)


@contextmanager
def daemon_over_tcp(monkeypatch, edits=None):
    with forwarding(SOCKET, edits=edits) as forwarder:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{forwarder.port}")
        yield forwarder


def create_requests(forwarder):
    text = forwarder.sent.decode(errors="replace")
    heads = re.finditer(r"POST \S+/containers/create.*?\r\n\r\n", text, re.DOTALL)
    return [json.JSONDecoder().raw_decode(text, head.end())[0] for head in heads]


def inspect(server):
    return json.loads(docker("inspect", container_of(server)))[0]


def container_of(server):
    return server.launcher.workspace.name.rstrip(".")
