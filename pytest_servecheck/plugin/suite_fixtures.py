"""Fixtures of the suite's checks. Only the suite sees them, so their names can be short."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.environments.cache import writable_folder
from pytest_servecheck.harness.judge import Check, Judge
from pytest_servecheck.harness.search import Search
from pytest_servecheck.harness.server import Server
from pytest_servecheck.harness.supplies import Supplies
from pytest_servecheck.plugin.fixtures import POOL
from pytest_servecheck.plugin.state import BENCH, CHECK, RUN
from pytest_servecheck.protocols.client import Client
from pytest_servecheck.user_models.bench import Bench
from pytest_servecheck.user_models.recorder import Recorder

__all__ = ["bench", "check", "client", "own_server", "recorder", "search", "server", "start_server"]


def _supplies(request: pytest.FixtureRequest) -> Supplies:
    return Supplies(request.node.stash[CHECK], request.config.stash[POOL])


@pytest.fixture
def server(request: pytest.FixtureRequest) -> Server:
    """The target's shared server."""
    return _supplies(request).server()


@pytest.fixture
def start_server(request: pytest.FixtureRequest) -> Callable[[StartOptions], Server]:
    """Start a server for this check alone."""
    return _supplies(request).start_server


@pytest.fixture
def own_server(request: pytest.FixtureRequest) -> Server:
    """A fresh server, for a check that may kill it or leave it not ready."""
    return _supplies(request).own_server()


@pytest.fixture
def client(request: pytest.FixtureRequest) -> Client:
    """A client of the shared server, for the transport that the check is parametrized with."""
    return _supplies(request).client(request.param)


@pytest.fixture
def check(request: pytest.FixtureRequest) -> Check:
    """The running check, for its notes and warnings."""
    running: Check = request.node.stash[CHECK]
    return running


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Bench:
    return request.config.stash[BENCH]


@pytest.fixture
def recorder(request: pytest.FixtureRequest) -> Recorder:
    return request.config.stash[RUN].recorder


@pytest.fixture
def search(request: pytest.FixtureRequest) -> Search:
    run, check = request.config.stash[RUN], request.node.stash[CHECK]
    judge = Judge(check, run.plan, request.config.stash[POOL])
    return Search(
        check,
        is_known=lambda failure: judge.known_defect(failure) is not None,
        folder=(run.plan.settings.report or run.folder.path) / "inputs",
        scratch=writable_folder("hypothesis") or run.folder.path / "hypothesis",
        replay=run.replay,
    )
