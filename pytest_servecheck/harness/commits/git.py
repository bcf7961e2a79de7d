"""The questions that we put to one git repository."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_servecheck.core.errors import BadInput, SetupError
from pytest_servecheck.core.text import last_lines

LINK, SUBMODULE = "120000", "160000"
# A hook has these set for its own repository, and they would hold for a submodule too.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Each of these would write into .git, or leave files out. git-lfs installs hooks whenever it runs.
_CONFIG = (
    *("core.fsmonitor=", "core.splitIndex=false", f"core.hooksPath={os.devnull}"),
    *("core.sparseCheckout=false", "index.sparse=false", "submodule.recurse=false"),
    *("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false"),
)


@dataclass(frozen=True)
class Entry:
    mode: str
    id: str


@dataclass(frozen=True)
class Git:
    top: Path

    @classmethod
    def around(cls, folder: Path) -> Git | None:
        done = cls(folder)._call("rev-parse", "--show-toplevel")
        if b"not a git repository" in done.stderr:
            return None
        return cls(Path(_text(cls(folder)._checked(done))))

    def commit(self, ref: str) -> str | None:
        found = self._call("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        # With ^ before it, git takes a name for the start of a range.
        commit = _text(found.stdout)
        return commit if found.returncode == 0 and commit.isalnum() else None

    def is_shallow(self) -> bool:
        return _text(self._read("rev-parse", "--is-shallow-repository")) == "true"

    def entries(self, commit: str) -> dict[str, Entry]:
        """Every file, link and submodule of a commit, by its path."""
        rows = (row.partition("\t") for row in _rows(self._read("ls-tree", "-rz", commit)))
        return {path: Entry(facts.split()[0], facts.split()[2]) for facts, _, path in rows}

    def content(self, blob: str) -> bytes:
        return self._read("cat-file", "blob", blob)

    def files(self, path: str, *kinds: str) -> list[str]:
        """Those of the working tree at or below `path`. `kinds` are options of `git ls-files`."""
        return _rows(self._read("ls-files", "-z", "--exclude-standard", *kinds, "--", path or "."))

    def write_files(self, commit: str, paths: Iterable[str], folder: Path) -> None:
        """As a checkout would, with the user's filters and line ends. `git archive` omits files."""
        listed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        with tempfile.TemporaryDirectory(prefix="servecheck-index-") as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._checked(self._call("read-tree", commit, env=env))
            copy = ("checkout-index", "--force", f"--prefix={folder}/", "-z", "--stdin")
            self._checked(self._call(*copy, env=env, given=listed))

    def lfs_objects(self) -> Path:
        home = self.top / _text(self._read("rev-parse", "--git-common-dir"))
        storage = _text(self._call("config", "--path", "lfs.storage").stdout)
        return home / (storage or "lfs") / "objects"

    def command(self, *words: str) -> str:
        """For the user to run, wherever they are."""
        return shlex.join(["git", "-C", str(self.top), *words])

    def _read(self, *words: str) -> bytes:
        return self._checked(self._call(*words))

    def _checked(self, done: subprocess.CompletedProcess[bytes]) -> bytes:
        if done.returncode:
            said = last_lines(done.stderr.decode(errors="replace"), 5)
            raise BadInput(f"git failed in {self.top}: {said}")
        return done.stdout

    def _call(
        self, *words: str, env: Mapping[str, str] | None = None, given: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        inherited = {name: text for name, text in os.environ.items() if name not in _LOCATING}
        ours = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        options = (word for each in _CONFIG for word in ("-c", each))
        try:
            return subprocess.run(
                ["git", "-C", str(self.top), *options, *words],
                env={**inherited, **ours, **(env or {})},
                input=given,
                capture_output=True,
            )
        except FileNotFoundError:
            raise SetupError("A commit's models need git.", "Install it.") from None


def _text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def _rows(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
