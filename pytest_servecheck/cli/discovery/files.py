"""Walk a repository, and read its text however it was saved."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

from pytest_servecheck.core.errors import BadInput

_LARGEST_FILE = 2 * 2**20
_NOT_THE_USERS = ("__pycache__", "node_modules", "site-packages")
_NOT_DEPLOYED = {"test", "tests", "testdata", "fixtures", "example", "examples", "docs"}


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, in order, and without hidden folders or installed packages."""
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in _NOT_THE_USERS
            and not os.path.lexists(Path(folder, name, "pyvenv.cfg"))
            and not os.path.lexists(Path(folder, name, "conda-meta"))
        )
        yield Path(folder), folders, sorted(files)


def is_deployed(path: Path) -> bool:
    """False for what lies among tests, examples or docs. `path` starts at the repository."""
    return _NOT_DEPLOYED.isdisjoint(path.parts)


def read_text(file: Path) -> str:
    """With plain line ends. Empty for what is no file. Raises BadInput."""
    try:
        if not file.is_file():
            return ""
        if file.stat().st_size > _LARGEST_FILE:
            raise BadInput(f"{file} was not read: it is over 2 MiB.")
        content = file.read_bytes()
    except OSError as error:
        raise BadInput(f"{file} was not read: {error.strerror}.") from None
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise BadInput(f"{file} was not read: it is not text in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
