"""The names that a model gives its classes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import read_small
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.user_models.catalog import UserModel

_LARGEST_FILE = 2**20


def read_labels(signature: Signature, group: Sequence[UserModel]) -> dict[str, list[str]]:
    """By output. `group` has the model and those that it calls. A bad file is `model.files`'s."""
    folders = {each.name: each.folder for each in group if each.folder}
    labels = {}
    for output, (model, file) in signature.label_files.items():
        # They go into a report, so a config must not name just any file.
        is_inside = not PurePath(file).is_absolute() and ".." not in PurePath(file).parts
        if model in folders and is_inside:
            with suppress(ReadError):
                text = read_small(folders[model] / file, _LARGEST_FILE)
                labels[output] = text.decode("utf-8-sig", errors="replace").splitlines()
    return labels
