"""A job's shell commands, and its paths as a CI service's filter takes them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from pytest_servecheck.cli.ci.jobs import Job, watched_paths
from pytest_servecheck.cli.proposal import WITHOUT_OWN_TESTS

REQUIREMENTS = "requirements-servecheck.txt"
PYTHON = "3.11"
GPU_RUNNER = "SERVECHECK_GPU_RUNNER"
WRITTEN_BY = "Written by `servecheck init --ci={}`, and yours to change."
ON_A_CPU = (
    "It holds a change against its base, on the servers and packages that pyproject.toml names.",
    "It builds no image, so a change to a Dockerfile is for the job on a GPU.",
)


@dataclass(frozen=True)
class Project:
    # Of the git repository, where CI files lie and jobs start.
    top: Path
    settings_file: Path

    @property
    def has_submodules(self) -> bool:
        return (self.top / ".gitmodules").is_file()

    @property
    def has_lfs(self) -> bool:
        files = (file for file in self.top.rglob(".gitattributes") if file.is_file())
        return any(b"filter=lfs" in file.read_bytes() for file in files)

    def filters(self, jobs: Sequence[Job], own: str, below: str) -> list[str]:
        """Empty if every path counts. `below` is the service's pattern for all in a folder."""
        paths = {e for e in watched_paths(jobs, self.settings_file) if e.is_relative_to(self.top)}
        outer = sorted(each for each in paths if paths.isdisjoint(each.parents))
        if self.top in outer:
            return []
        found = []
        for path in outer:
            # The services differ in how a sign is escaped, and a star stands for any.
            name = re.sub(r"[^\w ./-]+", "*", path.relative_to(self.top).as_posix())
            # A submodule or a link changes under the folder's own name.
            found += [name, f"{name}/{below}"] if path.is_dir() else [name]
        return [*found, REQUIREMENTS, own]

    def gate(self, job: Job) -> list[str]:
        """They need $BASE, a commit; $REPORT, a folder; and $RUN, which tells runs apart."""
        home = Path(os.path.relpath(self.settings_file.parent, self.top))
        lines = ['git lfs fetch origin "$(git rev-parse "$BASE")"'] * self.has_lfs
        sides = [_text(f"--servecheck-target={job.typed}")]
        if job.recipe:
            old, new = (f'"servecheck-{job.name}:{side}-$RUN"' for side in ("base", "change"))
            build = " ".join(map(_text, job.recipe.command))
            place = Path(os.path.normpath(home / job.recipe.folder))
            tidy = f'git worktree remove --force "$base"; docker rmi --force {old} {new}'
            lines += [
                'base="$(mktemp -d)"',
                f"trap '{tidy}' EXIT",
                'git worktree add --detach "$base" "$BASE"',
                *['git -C "$base" submodule update --init --recursive'] * self.has_submodules,
                f'(cd "$base" && {_within(place, build + old)})',
                _within(place, build + new),
            ]
            table = f"{job.target.name}=" if job.target.name else ""
            sides = [
                _text(f"--servecheck-{option}={table}{job.target.server}+image:") + tag
                for option, tag in (("baseline", old), ("target", new))
            ]
        parts = [
            f"pytest --servecheck {shlex.join(WITHOUT_OWN_TESTS)}",
            "--servecheck-gpu=require" if job.on_gpu else "--servecheck-only=model",
            *sides,
            '--servecheck-baseline-models="git:$BASE"',
            '--servecheck-report="$REPORT" --junitxml="$REPORT/junit.xml"',
        ]
        command = " \\\n  ".join(parts)
        return [*lines, _within(home, command)]


def document(comments: Sequence[str], content: object) -> str:
    text: str = yaml.dump(content, Dumper=_Dumper, sort_keys=False, width=1000, allow_unicode=True)
    return "".join(f"# {line}\n" for line in comments) + text


def _within(folder: Path, command: str) -> str:
    return f"(cd {_text(f'./{folder}')} && {command})" if folder.parts else command


def _text(word: str) -> str:
    """GitHub would evaluate `${{`, and GitLab `$[[`, even between the shell's quotes."""
    return shlex.quote(word).replace("$", "$''")


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_representer(str, _Dumper.represent_str)
