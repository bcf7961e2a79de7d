"""Put the real file in the place of a Git LFS pointer.

The objects are read from the store, since git-lfs would download and install hooks unasked.
Source: docs/spec.md of git-lfs/git-lfs.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from pytest_servecheck.artifacts.files import is_lfs_pointer
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import sha256_of
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.harness.commits.git import Git

_LARGEST_POINTER = 1024
_POINTER = re.compile(rb"\noid sha256:([0-9a-f]{64})\s+size (\d+)\s*$")


def replace_pointers(git: Git, commit: str, files: Mapping[str, Path]) -> None:
    """`files` has the copies, by their paths in the repository."""
    small = {name: file for name, file in files.items() if file.stat().st_size < _LARGEST_POINTER}
    pointers = {name: file for name, file in small.items() if is_lfs_pointer(file.read_bytes())}
    if not pointers:
        return
    store = git.lfs_objects()
    missing = [name for name, file in pointers.items() if not _fill(file, store, git.top / name)]
    if missing:
        install = "" if shutil.which("git-lfs") else "Install git-lfs, which is missing too. "
        raise BadInput(
            f"This clone lacks the Git LFS content of {listed(missing, 3)} at {commit[:10]}, "
            "or has it damaged.",
            f"{install}Fetch it: {git.command('lfs', 'fetch', 'origin', commit)}",
        )


def _fill(file: Path, store: Path, in_working_tree: Path) -> bool:
    pointer = _POINTER.search(file.read_bytes())
    if not pointer:
        return False
    digest, size = pointer[1].decode(), int(pointer[2])
    for source in (store / digest[:2] / digest[2:4] / digest, in_working_tree):
        if source.is_file() and source.stat().st_size == size:
            shutil.copyfile(source, file)
            if sha256_of(file) == digest:
                return True
    return False
