"""`servecheck init`."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.text import printable
from pytest_servecheck.core.toml import parse_toml

_FILE = Path("pyproject.toml")


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "find this repository's server image and models, and write [tool.servecheck]"
    parser = commands.add_parser("init", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument(
        "--target", metavar="SPEC", action="append", help="write this target; repeatable"
    )
    parser.add_argument("--models", metavar="DIR", type=Path, help="write this model repository")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.core.settings import find_settings

    settings, file = find_settings(Path.cwd())
    specs = [_checked(spec) for spec in options.target or ()] or _find_targets()
    if file == _FILE.absolute():
        _say(f"{_FILE} has [tool.servecheck] already, and is left as it is.")
        listed = {*settings.target, *(each.spec for each in settings.targets.values())}
        for spec in (spec for spec in specs if spec not in listed):
            _say(f"Its targets do not include {spec}.")
        return 0
    models = _relative(options.models) if options.models else _find_models()
    if not (specs or models):
        cause = "No server's image and no models were found at or below this folder."
        raise BadInput(cause, "Name them with --target=SPEC and --models=DIR.")
    lines = ["[tool.servecheck]"]
    if specs:
        lines.append(f"target = {_as_toml(specs[0] if len(specs) == 1 else specs)}")
    if models:
        lines.append(f"model-repository = {_as_toml(models.as_posix())}")
    _append(lines)
    print(f"Added to {_FILE}:\n")
    for line in lines:
        _say(f"  {line}")
    print("\nNext: pytest --servecheck --servecheck-report=servecheck-report")
    return 0


def _say(text: str) -> None:
    print(printable(" ".join(text.splitlines())))


def _checked(spec: str) -> str:
    from pytest_servecheck.core.target import parse_target
    from pytest_servecheck.servers.base import server_kind

    target = parse_target(spec)
    server_kind(target.server).expand(target)
    return target.runs


def _find_targets() -> list[str]:
    from pytest_servecheck.cli.discovery.survey import find_images
    from pytest_servecheck.core.target import parse_target
    from pytest_servecheck.diagnosis.setup import age_notices, setup_of
    from pytest_servecheck.harness.plan import DEFAULT_TARGET

    images, notes = find_images(Path())
    for image in images:
        notes.append(f"Found {image.reference} in {image.file}.")
        notes += [f"  {each}" for each in age_notices(setup_of(parse_target(image.spec)))]
        if image.is_base:
            own = f"--servecheck-target={image.server}+image:NAME"
            notes.append(f"  To check it with what that file adds, build it and pass {own}.")
    if not images:
        notes.append(f"Found no server's image. With no target, {DEFAULT_TARGET} is checked.")
    for note in dict.fromkeys(notes):
        _say(note)
    return list(dict.fromkeys(image.spec for image in images))


def _find_models() -> Path | None:
    from pytest_servecheck.cli.discovery.survey import find_repositories

    found = find_repositories(Path())
    if len(found) > 1:
        names = ", ".join(map(str, found[:10]))
        raise BadInput(f"{len(found)} folders hold models: {names}.", "Choose with --models=DIR.")
    _say(f"Found models in {found[0]}." if found else "Found no models: only the zoo will run.")
    return found[0] if found else None


def _relative(folder: Path) -> Path:
    if not folder.is_dir():
        raise BadInput(f"{folder} is no folder.", "Name the one that holds your models.")
    return Path(os.path.relpath(folder))


def _as_toml(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _append(lines: Sequence[str]) -> None:
    """Only adds bytes, so that the file keeps its comments, line ends, mode and links."""
    try:
        before = _FILE.read_bytes() if _FILE.exists() else b""
        newline = b"\r\n" if b"\r\n" in before else b"\n"
        gap = next(n for n in (0, 1, 2) if (before + newline * n).endswith(newline * 2))
        added = newline * gap * bool(before) + b"".join(line.encode() + newline for line in lines)
        parse_toml((before + added).decode("utf-8-sig"))
        with _FILE.open("ab") as file:
            file.write(added)
    except OSError as error:
        raise BadInput(f"{_FILE} cannot be written: {error.strerror}.") from None
    except ValueError as error:
        cause = f"With the table at its end, {_FILE} would not be valid: {error}."
        raise BadInput(cause, "\n".join(["Add these settings yourself:", *lines])) from None
