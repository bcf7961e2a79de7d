import os
import socket

import pytest

from pytest_servecheck.environments.cache import CACHE_VARIABLE
from pytest_servecheck.environments.interpreters import find_interpreter
from pytest_servecheck.servers.triton.wheels import WHEELS
from tests.environments.package_index import PackageIndex


@pytest.fixture
def python():
    return find_interpreter(WHEELS["2.51.0"].pythons)


@pytest.fixture
def dead_index():
    """A port that we hold, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/simple"


@pytest.fixture
def bare_machine(tmp_path, monkeypatch, dead_index, python):
    """An empty cache and project, and no package index but one that is down."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "XDG_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    system = tmp_path / "system"
    (system / "uv").mkdir(parents=True)
    (system / "uv/uv.toml").write_text(f'index-url = "{dead_index}"')
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(system))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "le cache é"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def index(tmp_path):
    with PackageIndex(tmp_path / "index") as served:
        served.add("tiny", "1.0")
        served.add("tiny", "2.0")
        yield served
