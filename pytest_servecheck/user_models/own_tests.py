"""What the suite knows of a user's models, lent to their own tests: steps, and causes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.artifacts.files import is_folder
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.diagnosis.explanation import cause_and_fix
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.repository import LoadRefused
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.messages import Refused
from pytest_servecheck.user_models.calls import Refusal
from pytest_servecheck.user_models.catalog import (
    UserModel,
    describe_model,
    local_folders,
    with_dependencies,
)
from pytest_servecheck.user_models.causes import diagnose, setup_running


class StepFinder:
    """For one test. It finds the folders of all that a model calls, each after its own steps."""

    def __init__(self, target: PlannedTarget) -> None:
        self._target = target
        # A model that the test has loaded itself, as a stand-in may be, is the step of that name.
        self._chosen: dict[str, Path] = {}

    def __call__(self, folder: Path) -> list[Path]:
        self._chosen[folder.name] = folder
        folders = {
            **self._models_in(self._target.settings.model_repository),
            **self._models_in(folder),
            **self._chosen,
        }
        *steps, _ = with_dependencies([folder.name], _Described(self._target, folders))
        return [folders[each.name] for each in steps]

    def _models_in(self, place: object) -> Mapping[str, Path]:
        """Those of a repository, or those beside a model."""
        # The server says what is wrong with a folder that is no model.
        with suppress(BadInput):
            if isinstance(place, Path):
                return local_folders(place, inspector_named(self._target.server).config_file)[0]
        return {}


class _Described(dict[str, UserModel]):
    """It reads a model when it is asked for, since a repository may have hundreds."""

    def __init__(self, target: PlannedTarget, folders: Mapping[str, Path]) -> None:
        self._target, self._folders = target, folders

    def __missing__(self, name: str) -> UserModel:
        kind, settings = self._target.kind, self._target.settings.of_model(name)
        self[name] = describe_model(kind, name, self._folders[name], settings, self._folders, None)
        return self[name]


def name_the_cause(failure: CheckFailed, pool: Pool) -> None:
    """Put it into a failure that has ended a test, whose servers are still up."""
    reply = failure.reply if isinstance(failure, Refused) else None
    refused = failure.model if isinstance(failure, LoadRefused) else None
    name = reply.request.model if reply is not None else refused
    servers = sorted(pool.in_use, key=lambda each: name in each.repository.touched)
    if not servers:
        return
    server = servers[-1]
    if group := _group_of(name, server):
        seen = failure
        if reply is not None:
            seen = Refusal(reply, {each.name: each.values for each in reply.request.inputs})
        diagnose(seen, server, server.launcher.log(pool.in_use[server]), group)
        failure.cause, failure.evidence, failure.fix = seen.cause, seen.evidence, seen.fix
    elif not failure.cause and (isinstance(failure, Refused) or failure.symptom == "load refused"):
        failure.cause, fix = cause_and_fix(failure.evidence, setup_running(server))
        failure.fix = failure.fix or fix


def _group_of(name: str | None, server: Server) -> list[UserModel]:
    """That model, or else the one that was loaded last, after all that it calls."""
    # The test may have removed one since.
    folders = {name: each for name, each in server.repository.folders.items() if is_folder(each)}
    name = name or next(reversed(server.repository.touched), None)
    if name not in folders:
        return []
    assert isinstance(server.target, PlannedTarget)
    return with_dependencies([name], _Described(server.target, folders))
