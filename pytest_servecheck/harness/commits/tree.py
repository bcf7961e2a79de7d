"""Copy parts of a commit into a folder, with what their links and submodules lead to."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.harness.commits.git import LINK, SUBMODULE, Entry, Git
from pytest_servecheck.harness.commits.lfs import replace_pointers

# As many as Linux follows in one path.
_MOST_LINKS = 40


@dataclass(frozen=True)
class Source:
    """The repository or a submodule, at one commit."""

    git: Git
    commit: str
    # Where it lies in the outermost repository, with a slash. Empty for that one.
    prefix: str


class Tree:
    """Paths are from the top of the outermost repository, which itself is ""."""

    def __init__(self, git: Git, commit: str, folder: Path) -> None:
        self.top, self.folder = git.top, folder
        self._entries: dict[str, tuple[Entry, Source]] = {}
        self._written: set[str] = set()
        # What has been asked for, and what its links lead to.
        self.wanted: list[str] = []
        # Where links lead that leave the repository.
        self.outside: list[Path] = []
        self._add(Source(git, commit, ""))

    @property
    def paths(self) -> list[str]:
        return list(self._entries)

    def write(self, path: str, depth: int = 0) -> None:
        """Whatever the commit has at or below `path`, which may be nothing."""
        if path in self.wanted or depth > _MOST_LINKS:
            return
        self.wanted.append(path)
        self._open_submodules(path)
        found = {n: each for n, each in self._entries.items() if _overlap(n, path)}
        links = [name for name, (entry, _) in found.items() if entry.mode == LINK]
        for source in {source for _, source in found.values()}:
            own = [n for n, (entry, of) in found.items() if of == source and entry.mode != LINK]
            self._write_files(source, [name for name in own if name not in self._written])
        for name in links:
            rest = path.removeprefix(name).lstrip("/") if is_in(path, name) else ""
            if (goal := self._write_link(name)) is None:
                continue
            # A link to a folder above itself is a loop, which no server's copy follows.
            if rest or not is_in(name, goal):
                self.write(posixpath.join(goal, rest).rstrip("/"), depth + 1)

    def _add(self, source: Source) -> None:
        for name, entry in source.git.entries(source.commit).items():
            self._entries[source.prefix + name] = (entry, source)

    def _open_submodules(self, path: str) -> None:
        while name := next(self._submodules(path), None):
            entry, outer = self._entries.pop(name)
            folder = self.top / name
            git = Git(folder) if (folder / ".git").exists() else None
            if git is None:
                raise BadInput(
                    f"The submodule {name} of that commit is not checked out here.",
                    f"Run: {outer.git.command('submodule', 'update', '--init', '--recursive')}",
                )
            if not git.commit(entry.id):
                raise BadInput(
                    f"The submodule {name} lacks its commit {entry.id[:10]}.",
                    f"Fetch it: {git.command('fetch', 'origin', entry.id)}",
                )
            self._add(Source(git, entry.id, f"{name}/"))

    def _submodules(self, path: str) -> Iterator[str]:
        entries = self._entries.items()
        return (name for name, (e, _) in entries if e.mode == SUBMODULE and _overlap(name, path))

    def _write_files(self, source: Source, names: list[str]) -> None:
        if names:
            files = {name.removeprefix(source.prefix): self.folder / name for name in names}
            source.git.write_files(source.commit, files, self.folder / source.prefix)
            replace_pointers(source.git, source.commit, files)
            self._written.update(names)

    def _write_link(self, name: str) -> str | None:
        """Returns its goal in the repository, where it must find the commit's file."""
        entry, source = self._entries[name]
        link, text = self.folder / name, os.fsdecode(source.git.content(entry.id))
        goal = Path(os.path.normpath((self.top / name).parent / text))
        inside = path_in(self.top, goal)
        if name not in self._written:
            self._written.add(name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(goal if inside is None else self.folder / inside)
        if inside is None:
            self.outside.append(goal)
        return inside


def is_in(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def path_in(top: Path, path: Path) -> str | None:
    """Links are followed only as far as `top`, since below it a commit may have others."""
    for above in (*reversed(path.parents), path):
        if (real := Path(os.path.realpath(above))).is_relative_to(top):
            return "/".join([*real.relative_to(top).parts, *path.relative_to(above).parts])
    return None


def _overlap(one: str, other: str) -> bool:
    return is_in(one, other) or is_in(other, one)
