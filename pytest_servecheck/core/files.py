"""Folders held as mappings, and writes that are whole or absent."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_servecheck.core.errors import BadInput

# Relative POSIX path to content. A Path may be a file or a folder.
Files = Mapping[str, Path | bytes]


def walk(files: Files) -> Iterator[tuple[str, Path | bytes | None]]:
    """Every entry below `files`, links followed. A folder has the content None."""
    for name, content in files.items():
        if isinstance(content, bytes):
            yield name, content
        else:
            yield from _walk_path(name, content, frozenset())


def read_all(files: Files) -> dict[str, bytes]:
    return {
        name: content if isinstance(content, bytes) else content.read_bytes()
        for name, content in walk(files)
        if content is not None
    }


def write_atomically(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _walk_path(name: str, path: Path, above: frozenset[Path]) -> Iterator[tuple[str, Path | None]]:
    if path.is_file():
        yield name, path
    elif not path.is_dir():
        raise BadInput(f"{path} is no file or folder.", "Restore it, or remove the link to it.")
    elif path.resolve() in above:
        raise BadInput(f"{path} links to a folder above itself.", "Remove the link.")
    else:
        yield name, None
        for child in sorted(path.iterdir()):
            if child.name != "__pycache__":
                yield from _walk_path(f"{name}/{child.name}", child, above | {path.resolve()})
