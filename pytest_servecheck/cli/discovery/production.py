"""What production gives its server, as settings: arguments, variables, preloads and packages."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from pytest_servecheck.cli.discovery.files import is_deployed, read_text, walk
from pytest_servecheck.cli.discovery.images import Image
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.secret_values import in_arguments, in_table
from pytest_servecheck.diagnosis.inspector import Inspector, inspector_named

# They belong to the image's build or to the cluster, or servecheck sets them itself.
_NOT_FOR_THE_MODELS = re.compile(
    r"(PATH|HOME|LANG|LANGUAGE|LC_\w+|DEBIAN_FRONTEND|(PIP|UV|POETRY|CONDA|NVIDIA)_\w+"
    r"|CUDA_VISIBLE_DEVICES|MODEL_(NAME|BASE_PATH)"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE)|(?i:(https?|no)_proxy))"
)
_OPEN_PART = re.compile(r"<\w+>|\$|\{\{")
_ABSOLUTE_PATH = re.compile(r"(^|[=:,\s])/(?!/)")
_PIP = re.compile(r"(.*/)?pip[\d.]*")
_PIP_OPTIONS_WITH_A_VALUE = (
    *("-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-f", "--find-links"),
    *("-i", "--index-url", "--extra-index-url", "--trusted-host", "-t", "--target", "--prefix"),
    *("--timeout", "--default-timeout", "--retries", "--cache-dir", "--root-user-action"),
    *("--only-binary", "--no-binary", "--python", "--proxy", "--progress-bar", "--cert"),
    *("--upgrade-strategy", "--use-deprecated", "--use-feature", "--root", "--platform"),
)
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_INSTALLERS = ("pip", "setuptools", "wheel", "uv")


@dataclass
class Carried:
    # Each flag with its values.
    arguments: list[tuple[str, ...]] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    preload: list[str] = field(default_factory=list)
    # Packages, and files from the top of the repository.
    requirements: list[str] = field(default_factory=list)
    # What was left out, and why.
    notes: list[str] = field(default_factory=list)

    def fill_from(self, other: Carried) -> None:
        """Several files may each say a part of how one image is run."""
        self.arguments, self.env = self.arguments or other.arguments, {**other.env, **self.env}
        self.preload = self.preload or other.preload
        self.requirements = self.requirements or other.requirements

    def for_a_process(self, inspector: Inspector) -> Carried:
        """Less what needs the image's files or its release. `notes` names that."""
        arguments = [
            each
            for each in self.arguments
            if re.match(inspector.portable_flags or "$^", flag := "=".join(each))
            and not _ABSOLUTE_PATH.search(flag)
        ]
        env = {name: text for name, text in self.env.items() if not _ABSOLUTE_PATH.search(text)}
        lacks = [" ".join(each) for each in self.arguments if each not in arguments]
        lacks += [name for name in self.env if name not in env]
        return Carried(arguments, env, [], self.requirements, [*lacks, *self.preload])


def carried_from(image: Image) -> Carried:
    assert image.server
    found, inspector = Carried(), inspector_named(image.server)
    variables = dict(image.env)
    if inspector.command and (words := _server_command(image, inspector)):
        before = list(takewhile(lambda word: not _is_program(word, inspector.command), words))
        variables |= dict(word.split("=", 1) for word in before if re.match(r"\w+=", word))
        if inspector.managed_flags:
            _carry_arguments(words[len(before) + 1 :], inspector, found)
    for name, value in variables.items():
        if not re.fullmatch(inspector.managed_variables, name):
            _carry_variable(name, value, found)
    for line in image.installs:
        for words in _commands(line):
            found.requirements += _installed_by(words, image, found.notes)
    return found


def _commands(text: str) -> Iterator[list[str]]:
    """The simple commands of a script, and of those that `sh -c` is given."""
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="();|&")
        lexer.whitespace_split = True
        try:
            tokens = [*lexer, ";"]
        except ValueError:
            continue
        words: list[str] = []
        for token in tokens:
            if token.strip("();|&"):
                words.append(token)
            elif words[2:] and re.fullmatch(r"(.*/)?(ba|da|z)?sh", words[0]):
                yield from _commands(words[-1])
                words = []
            elif words:
                yield words
                words = []


def _is_program(word: str, command: str) -> bool:
    return word.rpartition("/")[2] == command.split()[0]


def _server_command(image: Image, inspector: Inspector) -> list[str]:
    """It may stand in a script of the repository that the container runs."""
    command, given = inspector.command, list(_commands(image.command or image.runs))
    for name in [Path(word).name for words in given for word in words if word.endswith(".sh")]:
        if script := _file_called(name, image):
            try:
                given += _commands(read_text(script))
            except BadInput:
                continue
    starts = (each for each in given if each[0] not in ("echo", "which", "pkill"))
    found = next((w for w in starts if any(_is_program(word, command) for word in w)), [])
    # An image whose entry point is the server gets only its flags.
    first = given[0][: 1 + inspector.takes_model_first] if given and not found else []
    is_bare = any(word.startswith("-") for word in first) and not re.search("python|sh$", first[0])
    return [*command.split(), *given[0]] if is_bare else found


def _carry_arguments(words: Sequence[str], inspector: Inspector, found: Carried) -> None:
    flags: list[list[str]] = []
    for word in takewhile(lambda each: not re.match(r"\d?[<>]", each), words):
        if re.match(r"-\D", word):
            flags.append([word])
        elif flags and "=" not in flags[-1][0]:
            flags[-1].append(word)
    for parts in flags:
        name, flag = parts[0].partition("=")[0], "=".join(parts[:2])
        if re.match(inspector.managed_flags, flag):
            continue
        if any(in_arguments([flag, *parts[2:]])):
            found.notes.append(f"Left out {name}, which holds a secret.")
        elif _OPEN_PART.search(" ".join(parts)):
            found.notes.append(f"Left out {name}, in which a part has no value.")
        else:
            found.arguments.append((flag,) if inspector.joins_flags else tuple(parts))


def _carry_variable(name: str, value: str | None, found: Carried) -> None:
    """None stands for a value that is kept elsewhere, as in a Secret or in `.env`."""
    if _NOT_FOR_THE_MODELS.fullmatch(name) or not re.fullmatch(r"\w+", name):
        return
    if value and name == "LD_PRELOAD":
        found.preload += [e for e in re.split(r"[:\s]+", value) if e and not _OPEN_PART.search(e)]
        return
    is_open = value is None or bool(_OPEN_PART.search(value))
    secrets = in_table({name: value or ""}, is_private=True)
    if value is not None and not (is_open or any(each.is_certain for each in secrets)):
        found.env[name] = value
    elif name in os.environ and not name.endswith("PATH"):
        found.env[name] = f"${{{name}}}"
    else:
        why = "has its value elsewhere" if is_open else "may be a secret"
        entry = f'env.{name} = "${{{name}}}"'
        found.notes.append(f"Left out {name}, which {why}. If needed, export it and add {entry}.")


def _installed_by(words: list[str], image: Image, notes: list[str]) -> Iterator[str]:
    start = next((n for n, word in enumerate(words) if _PIP.fullmatch(word)), len(words))
    if "install" not in words[start:]:
        return
    rest = iter(words[words.index("install", start) + 1 :])
    for word in takewhile(lambda each: not re.match(r"\d?>", each), rest):
        option, _, value = word.partition("=") if word.startswith("-") else ("", "", word)
        value = value or (next(rest, "") if option in _PIP_OPTIONS_WITH_A_VALUE else "")
        is_file = option in ("-r", "--requirement", "-c", "--constraint")
        is_own = not option and (value.startswith((".", "/")) or value.endswith(".whl"))
        if any(in_arguments([value])) or re.search(r"://[^/]*@", value):
            notes.append(f"Left out an address with credentials, which {image.file} gives to pip.")
        elif (is_file or value.endswith(".whl")) and (file := _file_called(value, image)):
            kind = "-c " if option in ("-c", "--constraint") else "-r " if is_file else "./"
            yield kind + file.as_posix()
        elif is_file or is_own or option in ("-e", "--editable") or "$" in value:
            notes.append(f"Left out {value}, which {image.file} installs. List it yourself.")
        elif option in _INDEX_OPTIONS and "://" in value:
            yield f"{option} {value}"
        elif not option and value not in _INSTALLERS:
            yield value


def _file_called(path: str, image: Image) -> Path | None:
    """A file that the image has under this path: the nearest of that name to its Dockerfile."""
    name, home = Path(path).name, image.file.parent
    for folder in (home, Path()):
        if not path.startswith(("/", "..")) and (folder / path).is_file():
            return Path(os.path.normpath(folder / path))
    named = [folder / name for folder, _, files in walk(Path()) if name in files]
    near = [each for each in named if each.is_relative_to(home)] or named
    return min(near, key=lambda each: (not is_deployed(each), len(each.parts)), default=None)
