"""The user's repository: its models, the files that they share, and the runtimes that they name."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_servecheck.artifacts.files import deployed
from pytest_servecheck.artifacts.imports import packages_imported
from pytest_servecheck.artifacts.load_imports import ModelCode
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.target import Target
from pytest_servecheck.servers.base import StoredModel
from pytest_servecheck.servers.mlserver.entries import (
    MODEL_SETTINGS,
    SERVER_SETTINGS,
    SKLEARN,
    Entry,
    find_entries,
)
from pytest_servecheck.servers.mlserver.runtime_inputs import with_inputs

# Seldon's own, which share the server's version. Any other name is the user's to install.
RUNTIMES = {
    f"mlserver_{name}"
    for name in (
        *("alibi_detect", "alibi_explain", "catboost", "huggingface", "lightgbm", "mlflow"),
        *("mllib", "xgboost"),
    )
}


def find_models(repository: Path) -> dict[str, StoredModel]:
    entries = find_entries(repository)
    if not entries:
        raise BadInput(
            f"{repository} holds no model in MLServer's layout.",
            f"Name the folder that has a {MODEL_SETTINGS} for each model below it.",
        )
    by_name = defaultdict(list)
    for entry in entries:
        if entry.name in (".", "..") or "/" in entry.name or not entry.name.isprintable():
            cause = f"{entry.file} names its model {entry.name!r}, which no URL can hold."
            raise BadInput(cause, "Rename the model.")
        by_name[entry.name].append(entry)
    return {name: _stored(own, entries, repository) for name, own in sorted(by_name.items())}


def code_at_load(target: Target, name: str, folder: Path) -> list[ModelCode]:
    """None of a model that brings its own environment."""
    assert isinstance(target.settings.model_repository, Path)
    top = target.settings.model_repository
    return [
        ModelCode(file, (entry.folder, top), entry.implementation.rpartition(".")[2], ("load",))
        for entry in find_entries(top)
        if entry.name == name
        and not any(key.startswith("environment_") for key in entry.parameters)
        and (file := entry.module(top))
    ]


def shared_files(repository: Path) -> Files:
    """What lies beside the models. MLServer imports from the top of the repository too."""
    return _files_in(repository, find_entries(repository), but=(MODEL_SETTINGS, SERVER_SETTINGS))


def runtimes_named(repository: Path) -> list[str]:
    """Their packages, as an index knows them."""
    return runtimes_among(entry.package for entry in find_entries(repository))


def runtimes_among(packages: Iterable[str]) -> list[str]:
    named = {each.replace("-", "_") for each in packages} & RUNTIMES
    return sorted(name.replace("_", "-") for name in named)


def _stored(own: Sequence[Entry], every: Sequence[Entry], repository: Path) -> StoredModel:
    first = own[0]
    folder = Path(os.path.commonpath([entry.folder for entry in own]))
    if folder.name == first.version and folder != repository:
        # Its `uri` may start from the model's folder, above the version's.
        folder = folder.parent
    others = [entry for entry in every if entry not in own]
    files = {**_files_in(folder, others, but=(SERVER_SETTINGS,))}
    # A version may share its parent folder with another model.
    files |= {
        str(entry.folder.relative_to(folder)): entry.folder
        for entry in own
        if entry.folder != folder and entry.folder.relative_to(folder).parts[0] not in files
    }
    modules = filter(None, (entry.module(repository) for entry in own))
    stored = StoredModel(
        folder,
        files,
        tuple(dict.fromkeys(entry.version for entry in own)),
        "sklearn" if first.package == SKLEARN and first.artifact else "python",
        max_batch=(size := int(_number(first, "max_batch_size"))),
        merges=size > 1 and _number(first, "max_batch_time") > 0,
        packages=packages_imported(modules, (repository,), with_frameworks=True),
    )
    return with_inputs(stored, first, repository)


def _number(entry: Entry, key: str) -> float:
    """0 for one that MLServer would refuse, which `inspect` reports."""
    value = str(entry.settings.get(key))
    return float(value) if re.fullmatch(r"\d{1,9}(\.\d*)?(e-\d+)?", value) else 0


def _files_in(folder: Path, others: Sequence[Entry], but: Sequence[str]) -> dict[str, Path]:
    return {
        each.name: each
        for each in deployed(folder)
        if each.name not in but
        and each.exists()
        and not any(entry.file.is_relative_to(each) for entry in others)
    }
