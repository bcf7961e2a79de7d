"""The user's models, a folder each, as `servecheck_main.py` loads them."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.estimators import pickles_in
from pytest_servecheck.artifacts.files import deployed
from pytest_servecheck.artifacts.imports import packages_imported
from pytest_servecheck.artifacts.load_imports import ModelCode
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.target import Target
from pytest_servecheck.servers.base import StoredModel
from pytest_servecheck.servers.kserve.folders import CODE_FILE, model_folders
from pytest_servecheck.servers.packaged.tables import table_among, taking


def find_models(repository: Path) -> dict[str, StoredModel]:
    try:
        models = {folder.name: _stored(folder) for folder in model_folders(repository)}
    except ReadError as error:
        raise BadInput(f"{error.path} {error.reason}.", error.fix) from None
    if not models:
        raise BadInput(
            f"{repository} holds no model for KServe.",
            f"Give each model a folder, with one pickled scikit-learn model or a {CODE_FILE}.",
        )
    return models


def code_at_load(target: Target, name: str, folder: Path) -> list[ModelCode]:
    return [ModelCode(folder / CODE_FILE, (folder,))]


def _stored(folder: Path) -> StoredModel:
    files = {each.name: each for each in deployed(folder)}
    if CODE_FILE in files:
        packages = packages_imported([files[CODE_FILE]], with_frameworks=True)
        model = StoredModel(folder, files, runtime="python", packages=packages)
        return taking(model, table_among(files.values()))
    return taking(StoredModel(folder, files, runtime="sklearn"), table_among(pickles_in(folder)))
