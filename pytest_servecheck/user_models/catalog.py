"""Which models a target has to serve. Reading it starts nothing, so every worker agrees."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.artifacts.repository import list_models
from pytest_servecheck.core.errors import BadInput, suggest
from pytest_servecheck.core.files import Files, has_content
from pytest_servecheck.core.model_settings import EVERY, ModelSettings, without_function
from pytest_servecheck.diagnosis.checks.layout import is_export, is_model
from pytest_servecheck.diagnosis.inspection import existing
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.servers.base import ServerKind, StoredModel
from pytest_servecheck.user_models.samples.sources import matches_of


@dataclass(frozen=True)
class UserModel:
    name: str
    # None where only the server has its files.
    folder: Path | None
    settings: ModelSettings = field(compare=False, repr=False)
    # "" leaves the choice to the server, as most clients do. Several are each named.
    versions: tuple[str, ...] = ("",)
    depends_on: tuple[str, ...] = ()
    # Set where its server has a layout of its own.
    stored: StoredModel | None = field(default=None, compare=False, repr=False)
    # As `Model.runtime` names it. Empty where it is not known.
    runtime: str = ""
    # The version that a caller gets who names none, where the files show it.
    newest: str = ""
    packages: tuple[str, ...] = ()

    @property
    def files(self) -> Files:
        assert self.folder
        return self.stored.files if self.stored else {".": self.folder}

    def label(self, version: str) -> str:
        return f"{self.name}/{version}" if version else self.name


@dataclass(frozen=True)
class Catalog:
    target: PlannedTarget
    # Every model of the repository, by name.
    known: Mapping[str, UserModel]
    # Those to check, each after the models that it calls.
    checked: tuple[UserModel, ...]
    # Why a remote repository could not be listed.
    fault: str = ""

    @property
    def remote(self) -> str | None:
        repository = self.target.settings.model_repository
        return repository if isinstance(repository, str) else None


def version_order(version: str) -> tuple[int, str]:
    """Numbers in their order. A version need not be one."""
    return len(version), version


def has_models(target: PlannedTarget) -> bool:
    """A running server needs no folder: its models may be named by their tables."""
    settings = target.settings
    return bool(settings.model_repository or (target.how == "url" and settings.models))


def read_catalog(target: PlannedTarget, listed: Iterable[str] = ()) -> Catalog:
    """`listed` holds the names that the server finds in a remote repository."""
    repository, tables = target.settings.model_repository, target.settings.models
    folders: Mapping[str, Path | None]
    stored: Mapping[str, StoredModel] = {}
    if isinstance(repository, Path):
        stored = target.kind.find_models(existing(repository)) or {}
        folders = {name: model.folder for name, model in stored.items()}
        chosen = list(folders)
        if not stored:
            folders, chosen = local_folders(repository, inspector_named(target.server).config_file)
    else:
        chosen = sorted(listed if repository else tables)
        folders = dict.fromkeys(chosen)
    known = {
        name: describe_model(
            target.kind,
            name,
            folder,
            target.settings.of_model(name),
            folders,
            stored.get(name),
        )
        for name, folder in folders.items()
    }
    ordered = with_dependencies(chosen, known)
    wanted = set(chosen)
    return Catalog(target, known, tuple(model for model in ordered if model.name in wanted))


def backends_used(target: PlannedTarget) -> list[str] | None:
    """By every model of the repository, selected or not. None where the files do not show it."""
    if not isinstance(target.settings.model_repository, Path):
        return None
    runtimes = {model.runtime for model in read_catalog(target).known.values()}
    if "" in runtimes:
        return None
    return sorted({target.kind.optional_backend(each) or each for each in runtimes})


def with_dependencies(names: Iterable[str], known: Mapping[str, UserModel]) -> list[UserModel]:
    """Those models and all that they call, each after its own dependencies."""
    ordered: list[UserModel] = []
    seen: set[str] = set()
    pending = [(name, False) for name in reversed(list(names))]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            ordered.append(known[name])
        elif name not in seen:
            seen.add(name)
            pending += [(name, True), *((other, False) for other in known[name].depends_on)]
    return ordered


def refuse_stray_settings(catalogs: Collection[Catalog], rules: Collection[str]) -> None:
    """A mistyped name would leave a sample or an expected output unused, without a word."""
    names = {name for catalog in catalogs for name in catalog.known}
    fix = "Paths start from the folder of pyproject.toml."
    for catalog in catalogs:
        for name, settings in catalog.target.settings.models.items():
            table = f"[tool.servecheck.models.{name}]"
            for each in (name, *settings.depends_on):
                if each not in names:
                    raise BadInput(f"{table}: no model is called {each!r}.", suggest(each, names))
            for rule in settings.waive.keys() - {EVERY, *rules}:
                raise BadInput(f"{table}: {rule!r} is no rule to waive.", suggest(rule, rules))
            truth = without_function(settings.reference or "")
            if truth and not os.path.isfile(truth):  # noqa: PTH113
                raise BadInput(f"{table}: the reference {truth} is no file.", fix)
            for file in (file for sample in settings.samples for file in sample.files()):
                if not any(map(has_content, matches_of(file))):
                    cause = f"the sample {file} is no file or folder, and matches none."
                    raise BadInput(f"{table}: {cause}", fix)


def local_folders(repository: Path, config_file: str) -> tuple[dict[str, Path], list[str]]:
    """The folders of the repository by name, and the names to check."""
    repository = existing(repository)
    if repository.is_dir() and is_model(repository, config_file):
        others = list_models(repository.parent) if os.access(repository.parent, os.R_OK) else []
        folders = {each.name: each for each in others if is_model(each, config_file)}
        return {**folders, repository.name: repository}, [repository.name]
    folders = (
        {}
        if not repository.is_dir() or is_export(repository, config_file)
        else {each.name: each for each in list_models(repository)}
    )
    if not folders:
        config = f"NAME/{config_file} and " if config_file else ""
        raise BadInput(
            f"{repository} holds no model in the server's layout.",
            f"Name the folder that has {config}NAME/1/ for each model. "
            "`servecheck inspect` reads a lone model file.",
        )
    return folders, list(folders)


def describe_model(
    kind: ServerKind,
    name: str,
    folder: Path | None,
    settings: ModelSettings,
    names: Collection[str],
    stored: StoredModel | None,
) -> UserModel:
    shown = stored or (kind.read_model(folder) if folder else None)
    versions = shown.versions if shown else ()
    called = dict.fromkeys([*(shown.depends_on if shown else ()), *settings.depends_on])
    return UserModel(
        name,
        folder,
        settings,
        versions if len(versions) > 1 else ("",),
        tuple(other for other in called if other in names and other != name),
        stored,
        shown.runtime if shown else "",
        max(versions, key=version_order, default=""),
        shown.packages if shown else (),
    )
