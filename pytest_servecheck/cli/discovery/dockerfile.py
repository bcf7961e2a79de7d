"""The server's image that a Dockerfile builds on."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from pytest_servecheck.cli.discovery.files import read_text
from pytest_servecheck.cli.discovery.images import Image, Recipe, substitute
from pytest_servecheck.core.secret_values import in_variables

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
    # Of the current stage: its name, its ENTRYPOINT and CMD, and its arguments.
    current, start, known = "", dict[str, str](), arguments
    copied: list[str] = []
    for keyword, rest in _instructions(read_text(file)):
        if keyword in ("COPY", "ADD") and "--from=" not in rest:
            copied += [_unquoted(each).lstrip("/") for each in _as_shell(rest).split()[:-1]]
        # Only the arguments before the first stage reach a FROM.
        if keyword == "ARG" and not stages:
            for name, default in _ASSIGNMENT.findall(rest):
                if name in given or default:
                    value = substitute(_unquoted(default[1:]), arguments)
                    arguments[name] = given.get(name, value)
        elif keyword == "FROM" and (match := _FROM.fullmatch(rest)):
            base = substitute(_unquoted(match[1]), arguments)
            current = (match[2] or str(len(stages))).lower()
            stages[current] = stages.get(base.lower()) or Image(base, file)
            start, known = {}, dict(arguments)
        elif stages and keyword == "ARG":
            defaults = {name: _unquoted(text[1:]) for name, text in _ASSIGNMENT.findall(rest)}
            known |= {k: v for k, text in defaults.items() if (v := given.get(k, text))}
        elif stages and keyword in ("ENTRYPOINT", "CMD"):
            start[keyword] = _as_shell(rest)
            command = " ".join(start.get(each, "") for each in ("ENTRYPOINT", "CMD"))
            stages[current] = _with(stages[current], "CMD", command.strip(), known)
        elif stages:
            stages[current] = _with(stages[current], keyword, rest, known)
    built = [stages[stage.lower()]] if stage.lower() in stages else list(stages.values())
    found = [each for each in built if each.server or not each.is_complete][-1:]
    names = [name for name, each in stages.items() if found and each is found[0]]
    stage = names[-1] if names and names[-1] != current else ""
    return [replace(each, build=_recipe(file, stage, copied)) for each in found]


def _recipe(file: Path, stage: str, copied: Sequence[str]) -> Recipe:
    """The context is the nearest folder, from the file's own upward, that has what it copies."""
    context = max(file.parents, key=lambda at: sum(os.path.exists(at / each) for each in copied))  # noqa: PTH110
    target = [f"--target={stage}"] * bool(stage)
    command = ("docker", "build", ".", f"--file={file.relative_to(context)}", *target, "--tag=")
    return Recipe(command, context, (context,))


def _with(image: Image, keyword: str, rest: str, arguments: Mapping[str, str]) -> Image:
    known = {**arguments, **{name: text for name, text in image.env.items() if text}}

    def filled(text: str) -> str:
        """Not with a value that may be a secret, which would then stand under another name."""
        plain = {name: own for name, own in known.items() if not any(in_variables({name: own}))}
        return re.sub(r"<(\w+)>", r"$\1", substitute(text, plain, longest=len(text) + 1000))

    if keyword == "RUN":
        return replace(image, installs=(*image.installs, filled(_as_shell(rest))))
    if keyword == "CMD":
        return replace(image, runs=filled(rest))
    if keyword != "ENV":
        return image
    name, _, value = rest.replace("\t", " ").partition(" ")
    pairs = _ASSIGNMENT.findall(rest) if "=" in name else [(name, f"={value.strip()}")]
    return replace(image, env={**image.env, **{k: filled(_unquoted(v[1:])) for k, v in pairs}})


def _as_shell(text: str) -> str:
    try:
        return shlex.join(json.loads(text)) if text.startswith("[") else text
    except (ValueError, TypeError):
        return text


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
            for end in _HEREDOC.findall(whole):
                body = takewhile(end.__ne__, map(str.strip, lines))
                rest = "\n".join([rest, *body])
            yield keyword.upper(), rest
            whole = ""
