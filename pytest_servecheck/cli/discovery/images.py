"""An image that a file names, and the target that runs it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.target import Target
from pytest_servecheck.diagnosis.inspector import inspector_named, inspectors
from pytest_servecheck.servers.base import server_kind

_REFERENCE = re.compile(r"[\w][\w./:@-]*", re.ASCII)
# With no `$` or brace inside, so that nested ones are replaced from the inside out.
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:(:?)([-+?])([^${}]*))?\})")
_DEEPEST_NESTING = 8
# Stands where a variable had no value. No image's name can hold it.
_UNSET = "<{}>"


@dataclass(frozen=True)
class Recipe:
    """How an image is built."""

    # The image's tag is to be joined to the last word.
    command: tuple[str, ...]
    # Where the command runs, and the files and folders that it reads.
    folder: Path
    reads: tuple[Path, ...]


@dataclass(frozen=True)
class Image:
    reference: str
    file: Path
    # What the container is told to run.
    command: str = ""
    # Set where a Dockerfile adds to it, so that it is not quite what is deployed.
    build: Recipe | None = None
    # What a Dockerfile runs. Unlike `command`, it does not make its base a server's image.
    runs: str = ""
    # None for a value that is kept elsewhere.
    env: Mapping[str, str | None] = field(default_factory=dict, compare=False)
    # The shell commands that build it.
    installs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return re.sub(r"(:[^/@]*)?(@.*)?$", "", self.reference, count=1)

    @property
    def is_complete(self) -> bool:
        """False where a variable or a template leaves a part open."""
        return bool(_REFERENCE.fullmatch(self.reference)) and self.reference[-1] not in ":/@"

    @property
    def server(self) -> str | None:
        """A server is known by the end of its image's name, or by the program that is started."""
        servers = inspectors()
        if any(re.search(s.other_images, self.reference) for s in servers if s.other_images):
            return None
        by_name = (
            each.name
            for each in servers
            if each.image_name and re.search(f"(^|/)({each.image_name})$", self.name)
        )
        by_program = (
            each.name
            for each in servers
            if each.command
            and re.search(rf"(^|[\s'])([\w./-]*bin/)?({each.command})([\s']|$)", self.command)
        )
        return next(by_name, None) or next(by_program, None)

    @property
    def spec(self) -> str:
        """A release's own name where this is the maker's image of one."""
        assert self.server
        kind = server_kind(self.server)
        plain = self.reference.removeprefix("docker.io/")
        tag = plain.rpartition(":")[2]
        official = re.fullmatch(inspector_named(self.server).image_tag, tag)
        release = Target(self.server, "release", official[1] if official else tag)
        try:
            if kind.expand(release) == [release] and kind.image(release) == plain:
                return release.runs
        except BadInput:
            pass
        return f"{self.server}+image:{self.reference}"


def substitute(text: str, values: Mapping[str, str], *, longest: int = 1000) -> str:
    """`$NAME`, `${NAME}` and the forms with `-`, `+` and `?` that Docker and Compose share."""

    def value(match: re.Match[str]) -> str:
        name, colon, operator, word = match[1] or match[2], match[3], match[4], match[5]
        is_set = bool(values.get(name)) if colon else name in values
        if operator == "+":
            return word if is_set else ""
        if is_set:
            return values[name]
        return word if operator == "-" else _UNSET.format(name)

    for _ in range(_DEEPEST_NESTING):
        # Cut, since values that name each other would grow without end.
        text = _VARIABLE.sub(value, text)[:longest]
    return text
