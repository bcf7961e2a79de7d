"""The user's text models, as a server's kind hands them on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.text_metadata import TextMetadata, read_metadata
from pytest_servecheck.core.files import Files
from pytest_servecheck.servers.base import StoredModel
from pytest_servecheck.servers.text.model_paths import files_of, model_paths, weights_in


def find_stored(
    path: Path, within: Callable[[Path], list[Path]] = weights_in
) -> Mapping[str, StoredModel]:
    paths = model_paths(path, within)
    return {name: stored(each, files_of(each), read_metadata) for name, each in paths.items()}


def stored(path: Path, files: Files, read: Callable[[Path], TextMetadata]) -> StoredModel:
    """A damaged file is for `model.files` to report."""
    with suppress(ReadError):
        found = read(path)
        task = "embeddings" if found.embeds else "generation"
        return StoredModel(path, files, runtime=task, facts=found.facts)
    return StoredModel(path, files)
