"""An MLServer repository: each `model-settings.json` below it is a model.

Source: mlserver/repository/ and mlserver/utils.py in SeldonIO/MLServer.
"""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from pytest_servecheck.artifacts.errors import Damaged, ReadError, Unread
from pytest_servecheck.artifacts.files import (
    MAX_ENTRIES,
    deployed,
    is_folder,
    is_present,
    read_small,
    require_content,
)
from pytest_servecheck.artifacts.python_source import local_module

MODEL_SETTINGS = "model-settings.json"
SERVER_SETTINGS = "settings.json"
SKLEARN = "mlserver_sklearn"
# What each of Seldon's runtimes looks for in a folder, in this order.
SKLEARN_FILES = ("model.joblib", "model.pickle", "model.pkl")
MODEL_FILES = {
    SKLEARN: SKLEARN_FILES,
    "mlserver_xgboost": ("model.bst", "model.json", "model.ubj"),
    "mlserver_lightgbm": ("model.bst",),
    "mlserver_catboost": ("model.cbm", "model.bin"),
}
MAX_SETTINGS = 2**20

# MLServer imports it by name, so it need not be one that an import statement takes.
MODULE = re.compile(r"\w[\w -]*(?:\.\w[\w -]*)*")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(frozen=True)
class Entry:
    """One version of one model."""

    file: Path
    # Empty if there is a fault.
    settings: Mapping[str, Any]
    fault: ReadError | None = None

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def parameters(self) -> Mapping[str, Any]:
        given = self.settings.get("parameters")
        return given if isinstance(given, dict) else {}

    @property
    def name(self) -> str:
        # Where the file cannot say, a numbered folder is likely a version.
        named_by = (
            self.folder.parent if self.fault and self.folder.name.isdecimal() else self.folder
        )
        return _text(self.settings.get("name")) or named_by.name

    @property
    def version(self) -> str:
        return _text(self.parameters.get("version"))

    @property
    def implementation(self) -> str:
        return _text(self.settings.get("implementation"))

    @property
    def package(self) -> str:
        return self.implementation.partition(".")[0]

    def module(self, repository: Path) -> Path | None:
        """Its runtime's, if that is the user's own."""
        name = self.implementation.rpartition(".")[0]
        return local_module(name, (self.folder, repository)) if MODULE.fullmatch(name) else None

    @property
    def artifact(self) -> Path | None:
        """What its runtime is told to load. None unless that is a relative path."""
        try:
            uri = urlparse(_text(self.parameters.get("uri")), scheme="file")
        except ValueError:
            return None
        if uri.scheme != "file" or uri.path.startswith("/"):
            return None
        path = Path(os.path.normpath(self.folder / uri.path))
        known = [path / name for name in MODEL_FILES.get(self.package, ())]
        return next(filter(is_present, known), path)


def find_entries(root: Path, depth: int = 16) -> list[Entry]:
    """Down to `depth` folders below. Like MLServer, it passes over hidden ones."""
    files, level, seen = [], [root], {root.resolve()}
    for below in range(depth + 1):
        files += [each / MODEL_SETTINGS for each in level if is_present(each / MODEL_SETTINGS)]
        parents, level = level if below < depth else [], []
        for child in (child for parent in parents for child in deployed(parent)):
            if is_folder(child) and child.resolve() not in seen and len(seen) < MAX_ENTRIES:
                seen.add(child.resolve())
                level.append(child)
    return [_entry(file) for file in sorted(files)]


def read_settings(file: Path) -> dict[str, Any]:
    """As strictly as MLServer reads it."""
    require_content(file)
    content = read_small(file, MAX_SETTINGS)
    if content.startswith(_MARKS):
        reason = "starts with a byte-order mark, which MLServer's JSON parser refuses"
        raise Damaged(file, reason, "Save it as UTF-8 with no BOM.")
    try:
        document = json.loads(content.decode())
    except UnicodeDecodeError:
        raise Damaged(file, "is not UTF-8", "Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        fix = "Correct it. JSON has no comments, and no comma before a closing bracket."
        raise Damaged(file, f"is not valid JSON: {error.msg}", fix, error.lineno) from None
    except (RecursionError, ValueError):
        raise Unread(file, "nests too deeply, or holds too long a number") from None
    if not isinstance(document, dict):
        raise Damaged(file, "is no JSON object", 'Write it as {"KEY": VALUE, ...}.')
    return document


def _entry(file: Path) -> Entry:
    try:
        return Entry(file, read_settings(file))
    except ReadError as error:
        return Entry(file, {}, error)


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
