"""Find the servers' images below a folder."""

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
                replace(
                    each,
                    runs=build.command or each.runs,
                    env={**each.env, **build.env},
                    build=build.recipe,
                )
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


@contextmanager
def _noted_in(notes: list[str]) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        notes.append(error.cause)
