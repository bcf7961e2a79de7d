"""Fixtures of the suite's checks. Only the suite sees them, so their names can be short."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.environments.cache import writable_folder
from pytest_servecheck.harness.check_fixtures import CheckFixtures
from pytest_servecheck.harness.judge import Check, Judge
from pytest_servecheck.harness.search import Search
from pytest_servecheck.harness.served import ServedModel, serve_from_zoo
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.counting_bert import EMBEDDER
from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
from pytest_servecheck.plugin.fixtures import POOL
from pytest_servecheck.plugin.state import (
    CHECK,
    IS_PRIVATE,
    LIVE_BASELINE,
    MODEL_RUNS,
    RUN,
    TEXT_RUN,
)
from pytest_servecheck.protocols.client import Client
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.recorder import Recorder
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.text.run import TextRun

__all__ = [
    *("baseline", "check", "client", "embedder", "generator", "own_server", "recorder", "runs"),
    *("search", "server", "start_server", "text_run"),
]


def _fixtures(request: pytest.FixtureRequest) -> CheckFixtures:
    return CheckFixtures(request.node.stash[CHECK], request.config.stash[POOL])


@pytest.fixture
def server(request: pytest.FixtureRequest) -> Server:
    """The target's shared server."""
    return _fixtures(request).server()


@pytest.fixture
def start_server(request: pytest.FixtureRequest) -> Callable[[StartOptions], Server]:
    """Start a server for this check alone."""
    return _fixtures(request).start_server


@pytest.fixture
def own_server(request: pytest.FixtureRequest) -> Server:
    """A fresh server, for a check that may kill it or leave it not ready."""
    return _fixtures(request).own_server()


@pytest.fixture
def client(request: pytest.FixtureRequest) -> Client:
    """A client of the shared server, for the transport that the check is parametrized with."""
    return _fixtures(request).client(request.param)


@pytest.fixture
def generator(request: pytest.FixtureRequest) -> ServedModel:
    """The zoo's model whose answers are scripted."""
    return serve_from_zoo(request.config.stash[POOL], request.node.stash[CHECK].target, GENERATOR)


@pytest.fixture
def embedder(request: pytest.FixtureRequest) -> ServedModel:
    """The zoo's model whose embeddings count tokens."""
    return serve_from_zoo(request.config.stash[POOL], request.node.stash[CHECK].target, EMBEDDER)


@pytest.fixture
def text_run(request: pytest.FixtureRequest) -> TextRun:
    run: TextRun = request.node.stash[TEXT_RUN]
    return run


@pytest.fixture
def check(request: pytest.FixtureRequest) -> Check:
    """The running check, for its notes and warnings."""
    running: Check = request.node.stash[CHECK]
    return running


@pytest.fixture
def runs(request: pytest.FixtureRequest) -> ModelRuns:
    return request.config.stash[MODEL_RUNS]


@pytest.fixture
def baseline(request: pytest.FixtureRequest) -> LiveBaseline | None:
    live: LiveBaseline | None = request.node.stash.get(LIVE_BASELINE, None)
    return live


@pytest.fixture
def recorder(request: pytest.FixtureRequest) -> Recorder:
    return request.config.stash[RUN].recorder


@pytest.fixture
def search(request: pytest.FixtureRequest) -> Search:
    run, check = request.config.stash[RUN], request.node.stash[CHECK]
    judge = Judge(check, run.plan, request.config.stash[POOL])
    # A saved input is made from a sample.
    report = None if request.node.stash.get(IS_PRIVATE, False) else run.plan.settings.report
    return Search(
        check,
        is_known=lambda failure: judge.known_defect(failure) is not None,
        folder=(report or run.folder.path) / "inputs",
        scratch=writable_folder("hypothesis") or run.folder.path / "hypothesis",
        replay=run.replay,
    )
