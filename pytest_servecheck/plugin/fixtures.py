"""Fixtures for users' own tests. A test that asks for one runs once for each target."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import pytest

if TYPE_CHECKING:
    from pytest_servecheck.harness.plan import PlannedTarget
    from pytest_servecheck.harness.pool import Pool
    from pytest_servecheck.harness.served import ServedModel
    from pytest_servecheck.harness.server import Server

POOL: pytest.StashKey[Pool] = pytest.StashKey()


class StartServer(Protocol):
    def __call__(
        self,
        *,
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        preload: Sequence[str] = (),
    ) -> Server: ...


class Serve(Protocol):
    def __call__(self, model: str | os.PathLike[str]) -> ServedModel: ...


@pytest.fixture(scope="session")
def servecheck_target(request: pytest.FixtureRequest) -> PlannedTarget:
    """The target that this test runs against. Asking for it starts nothing."""
    if not hasattr(request, "param"):
        if request.config.option.servecheck:
            pytest.fail(
                "Ask for servecheck's fixtures as arguments of a test function. Neither "
                "getfixturevalue nor a unittest.TestCase can run once for each target.",
                pytrace=False,
            )
        pytest.skip("needs a model server: pass --servecheck")
    target: PlannedTarget = request.param
    return target


@pytest.fixture
def servecheck_server(request: pytest.FixtureRequest, servecheck_target: PlannedTarget) -> Server:
    """The target's live server. It is shared between tests, and started afresh after a crash."""
    from pytest_servecheck.core.launch import StartOptions

    pool = request.config.stash[POOL]
    if servecheck_target.how == "url":
        return pool.shared(servecheck_target)
    # Not the suite's server: under the zoo's flags a model can pass that fails in production.
    server = pool.kept(servecheck_target, "own tests", StartOptions(release_defaults=True))
    return _finding_steps(server, servecheck_target)


@pytest.fixture
def servecheck_start_server(
    request: pytest.FixtureRequest, servecheck_target: PlannedTarget
) -> StartServer:
    """Start servers for this test alone, with the release's defaults. They stop when it ends."""
    from pytest_servecheck.core.launch import StartOptions
    from pytest_servecheck.core.masking import hide
    from pytest_servecheck.core.secret_values import in_arguments, in_variables

    def start(
        *,
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        preload: Sequence[str] = (),
    ) -> Server:
        options = StartOptions(_all(arguments), env or {}, _all(preload), release_defaults=True)
        hide([*in_variables(options.env), *in_arguments(options.arguments)])
        server = request.config.stash[POOL].start_own(servecheck_target, options)
        return _finding_steps(server, servecheck_target)

    return start


@pytest.fixture
def servecheck_serve(request: pytest.FixtureRequest, servecheck_target: PlannedTarget) -> Serve:
    """Serve a text model, by its path or by its name among the user's models."""
    from pytest_servecheck.user_models.text.serving import serve_for_a_test

    def serve(model: str | os.PathLike[str]) -> ServedModel:
        __tracebackhide__ = True
        return serve_for_a_test(request.config.stash[POOL], servecheck_target, model)

    return serve


def _finding_steps(server: Server, target: PlannedTarget) -> Server:
    from pytest_servecheck.user_models.own_tests import StepFinder

    server.steps_of = StepFinder(target)
    return server


def _all(given: Sequence[str]) -> tuple[str, ...]:
    """A string is a sequence of strings too, so no type checker objects to one."""
    return (given,) if isinstance(given, str) else tuple(given)
