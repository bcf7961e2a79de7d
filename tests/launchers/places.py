"""The two ways of starting a server, as the tests name them."""

import os
import re
import subprocess

import pytest

from tests.images import IMAGE

# As it is before any test points DOCKER_HOST at a forwarder.
_ENV = dict(os.environ)
SETTINGS = f'[tool.servecheck]\nimage = "{IMAGE}"\nmemory = "2g"\n'
PROCESS, CONTAINER = "triton+local:2.51", "triton:24.10"
both_launchers = pytest.mark.parametrize(
    "target",
    [
        pytest.param(PROCESS, id="process"),
        pytest.param(CONTAINER, marks=pytest.mark.docker, id="container"),
    ],
)


def docker(*arguments, **options):
    command = ["docker", *map(str, arguments)]
    return subprocess.check_output(command, env=_ENV, text=True, timeout=300, **options).strip()


def containers_of(run):
    return docker("ps", "--all", "--quiet", f"--filter=label=servecheck.run={run}").split()


def project_in(folder, more_settings=""):
    """A user's folder, whose settings point `triton:YY.MM` at the test images."""
    folder.mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_text(SETTINGS + more_settings)
    return folder


def run_name(run):
    return re.search(r"servecheck-run-\w+", run.output)[0]
