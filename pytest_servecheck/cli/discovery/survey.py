"""Find the servers' images and the model repositories below a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.cli.discovery.dockerfile import base_images, is_dockerfile
from pytest_servecheck.cli.discovery.files import is_deployed, walk
from pytest_servecheck.cli.discovery.images import Image
from pytest_servecheck.cli.discovery.manifests import Manifest, read_manifest
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.diagnosis.inspector import inspectors, model_owner
from pytest_servecheck.diagnosis.subject import Setup

_REQUIREMENTS = "requirements.txt"


def find_images(root: Path) -> tuple[list[Image], list[str]]:
    """The servers' images, and a note on each thing that could not be read."""
    files = [folder / name for folder, _, names in walk(root) for name in names]
    notes: list[str] = []
    manifests: list[Manifest] = []
    for file in (each for each in files if each.suffix.lower() in (".yaml", ".yml")):
        with _noted_in(notes):
            manifests.append(read_manifest(file))
    replaced = {name for each in manifests for name in each.replaced}
    images = [
        image
        for each in manifests
        for image in each.images
        if each.replaced or image.name not in replaced
    ]
    builds = [build for each in manifests for build in each.builds]
    for build in builds:
        with _noted_in(notes):
            file = Path(os.path.normpath(build.dockerfile))
            images += [
                replace(each, runs=build.command or each.runs, env={**each.env, **build.env})
                for each in base_images(file, build.arguments, build.stage)
            ]
    built = {os.path.normpath(build.dockerfile) for build in builds}
    for file in (each for each in files if is_dockerfile(each.name) and str(each) not in built):
        with _noted_in(notes):
            images += base_images(file, {})
    notes += [
        f"{each.file} names the image {each.reference}, in which a part has no value."
        for each in images
        if not each.is_complete and (each.server or each.reference.startswith("<"))
    ]
    servers = [each for each in images if each.server and each.is_complete]
    deployed = [each for each in servers if is_deployed(each.file)]
    return deployed or servers, list(dict.fromkeys(notes))


def find_repositories(root: Path) -> dict[str, list[Path]]:
    """The folders that hold models, by their server. A lone model at the top stands for itself."""
    configs = {name for each in inspectors() for name in each.model_files}
    in_a_version = configs | {name for each in inspectors() for name in each.version_files}
    models = []
    for folder, folders, files in walk(root):
        is_version = folder.name.isdecimal() and not in_a_version.isdisjoint([*folders, *files])
        if is_version or not configs.isdisjoint(files):
            models.append(folder.parent if is_version else folder)
            folders.clear()
    models = list(dict.fromkeys(models))
    models = [each for each in models if is_deployed(each)] or models
    by_server: dict[str, list[Path]] = {}
    for model in models:
        by_server.setdefault(model_owner(model, Setup()).name, []).append(model)
    return {
        server: own
        if len(own) == 1 and root in (own[0], own[0].parent)
        else list(dict.fromkeys(each.parent for each in own))
        for server, own in by_server.items()
    }


def find_requirements(repository: Path) -> list[str]:
    """The files among the models, or else the nearest above them, if the models have code."""
    found = [(folder, files) for folder, _, files in walk(repository)]
    own = [folder / _REQUIREMENTS for folder, files in found if _REQUIREMENTS in files]
    if not own and any(name.endswith(".py") for _, files in found for name in files):
        above = (folder / _REQUIREMENTS for folder in repository.parents)
        own = [each for each in above if each.is_file()][:1]
    return [f"-r {each.as_posix()}" for each in own]


@contextmanager
def _noted_in(notes: list[str]) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        notes.append(error.cause)
