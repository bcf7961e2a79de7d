"""Folders held as mappings, and writes that are whole or absent."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pytest_servecheck.core.errors import BadInput

# Relative POSIX path to content. A Path may be a file or a folder.
Files = Mapping[str, Path | bytes]


def walk(files: Files) -> Iterator[tuple[str, Path | bytes | None]]:
    """Every entry below `files`, links followed. A folder has the content None.

    Within a folder, it passes over bytecode, broken links, loops, sockets and pipes.
    """
    for name, content in files.items():
        if isinstance(content, bytes):
            yield name, content
        else:
            yield from _walk_path(name, content, ())


def read_all(files: Files) -> dict[str, bytes]:
    return {
        name: content if isinstance(content, bytes) else content.read_bytes()
        for name, content in walk(files)
        if content is not None
    }


def digests(files: Files) -> dict[str, str]:
    """The start of each file's SHA-256, by its path."""
    return {
        name.removeprefix("./").encode(errors="replace").decode(): sha256_of(content)[:16]
        for name, content in walk(files)
        if content is not None
    }


def sha256_of(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    hasher = hashlib.sha256()
    with content.open("rb") as file:
        while chunk := file.read(2**20):
            hasher.update(chunk)
    return hasher.hexdigest()


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_clutter(name: str) -> bool:
    """What an editor, a tool or a file system leaves. It is no model, and no model's file."""
    return name.startswith(".") or name in ("__pycache__", "__MACOSX", "lost+found")


def has_content(path: Path) -> bool:
    """False for a link that leads nowhere, a socket and a pipe. Unlike `Path`, it never raises."""
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113


def _walk_path(name: str, path: Path, above: tuple[Path, ...]) -> Iterator[tuple[str, Path | None]]:
    if not has_content(path):
        raise BadInput(f"{path} is no file or folder.", "Restore it, or remove the link to it.")
    if path.is_file():
        yield name, path
        return
    yield name, None
    above = (*above, path.resolve())
    for child in sorted(path.iterdir()):
        if _can_be_copied(child, above):
            yield from _walk_path(f"{name}/{child.name}", child, above)


def _can_be_copied(path: Path, above: tuple[Path, ...]) -> bool:
    if path.name == "__pycache__" or not has_content(path):
        return False
    if is_clutter(path.name) and not os.access(path, os.R_OK):
        # As lost+found is, and another user's swap file.
        return False
    is_loop = path.is_symlink() and any(each.is_relative_to(path.resolve()) for each in above)
    return not is_loop
