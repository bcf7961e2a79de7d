"""`servecheck init`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.text import printable
from pytest_servecheck.core.toml import parse_toml

if TYPE_CHECKING:
    from pytest_servecheck.cli.discovery.deployments import Source

_FILE = Path("pyproject.toml")


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "find this repository's server image and models, and write [tool.servecheck]"
    parser = commands.add_parser("init", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument(
        "--target", metavar="SPEC", action="append", help="write this target; repeatable"
    )
    parser.add_argument("--models", metavar="DIR", type=Path, help="write this model repository")
    parser.add_argument(
        "--ci",
        choices=("github", "gitlab"),
        metavar="SERVICE",
        help="also write jobs that gate each pull request, for github or gitlab",
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.cli.ci.writing import write_ci
    from pytest_servecheck.cli.discovery.deployments import Source, find_sources
    from pytest_servecheck.core.settings import find_settings

    settings, file = find_settings(Path.cwd())
    named = [Source(_checked(spec)) for spec in options.target or ()]
    sources, notes = (named, []) if named else find_sources()
    for note in notes:
        _say(note)
    command = ""
    if file == _FILE.absolute():
        _say(f"{_FILE} has [tool.servecheck] already, and is left as it is.")
        listed = {*settings.target, *(each.spec for each in settings.targets.values())}
        for spec in dict.fromkeys(each.spec for each in sources if each.spec not in listed):
            _say(f"Its targets do not include {spec}.")
    else:
        command = _write_settings(sources, options)
    for line in write_ci(options.ci, sources) if options.ci else ():
        _say(line)
    if command:
        _say(f"Next: {command}")
    return 0


def _write_settings(sources: Sequence[Source], options: argparse.Namespace) -> str:
    """Returns the command to run next."""
    from pytest_servecheck.cli.discovery.deployments import find_deployments
    from pytest_servecheck.cli.proposal import propose

    deployments = find_deployments(
        sources, _relative(options.models) if options.models else None, _say
    )
    if not deployments:
        cause = "No server's image and no models were found at or below this folder."
        raise BadInput(cause, "Name them with --target=SPEC and --models=DIR.")
    proposal = propose(deployments, is_for_ci=bool(options.ci))
    _append(proposal.lines)
    print(f"Added to {_FILE}:\n")
    for line in proposal.lines:
        _say(f"  {line}".rstrip())
    print()
    for note in proposal.notes:
        _say(note)
    return proposal.command


def _say(text: str) -> None:
    print(printable(" ".join(text.splitlines())))


def _checked(spec: str) -> str:
    from pytest_servecheck.core.target import parse_target
    from pytest_servecheck.servers.base import server_kind

    target = parse_target(spec)
    server_kind(target.server).expand(target)
    return target.runs


def _relative(folder: Path) -> Path:
    if not folder.is_dir():
        raise BadInput(f"{folder} is no folder.", "Name the one that holds your models.")
    return Path(os.path.relpath(folder))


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
