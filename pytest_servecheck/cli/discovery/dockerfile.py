"""The server's image that a Dockerfile builds on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_servecheck.cli.discovery.files import read_text
from pytest_servecheck.cli.discovery.images import Image, substitute

_NAME = re.compile(r"(?i)(.*[._-])?(docker|container)file([._-](?!.*(ignore|md|bak|orig)$).*)?")
_FROM = re.compile(r"(?i)(?:--\S+\s+)*(\S+)(?:\s+as\s+(\S+))?\s*(?:#.*)?")
_ASSIGNMENT = re.compile(r"""(\w+)(=(?:"[^"]*"|'[^']*'|\S)*)?""")
_HEREDOC = re.compile(r"""(?<!\S)<<-?["']?([A-Za-z_]\w*)""")


def is_dockerfile(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def base_images(file: Path, given: Mapping[str, str], stage: str = "") -> list[Image]:
    """That of `stage`, or of the last stage that is a server's. `given` are build arguments."""
    arguments: dict[str, str] = {}
    stages: dict[str, Image] = {}
    for keyword, rest in _instructions(read_text(file)):
        # Only the arguments before the first stage reach a FROM.
        if keyword == "ARG" and not stages:
            for name, default in _ASSIGNMENT.findall(rest):
                if name in given or default:
                    value = substitute(_unquoted(default[1:]), arguments)
                    arguments[name] = given.get(name, value)
        elif keyword == "FROM" and (match := _FROM.fullmatch(rest)):
            base = substitute(_unquoted(match[1]), arguments)
            name = (match[2] or str(len(stages))).lower()
            stages[name] = stages.get(base.lower()) or Image(base, file, is_base=True)
    built = [stages[stage.lower()]] if stage.lower() in stages else list(stages.values())
    return [each for each in built if each.server or not each.is_complete][-1:]


def _unquoted(text: str) -> str:
    return re.sub("[\"']", "", text)


def _instructions(text: str) -> Iterator[tuple[str, str]]:
    escape = "`" if re.match(r"(?i)(#[^=\n]*=.*\n)*#\s*escape\s*=\s*`", text) else "\\"
    lines, whole = iter(text.split("\n")), ""
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        whole += line.rstrip().removesuffix(escape)
        if not line.rstrip().endswith(escape):
            keyword, rest, *_ = *whole.split(None, 1), "", ""
            yield keyword.upper(), rest
            for end in _HEREDOC.findall(whole):
                next((each for each in lines if each.strip() == end), None)
            whole = ""
