"""`servecheck init`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.text import printable
from pytest_servecheck.core.toml import parse_toml

if TYPE_CHECKING:
    from pytest_servecheck.cli.discovery.production import Carried
    from pytest_servecheck.cli.proposal import Deployment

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
    from pytest_servecheck.cli.discovery.production import Carried
    from pytest_servecheck.cli.proposal import propose
    from pytest_servecheck.core.settings import find_settings

    settings, file = find_settings(Path.cwd())
    targets = {_checked(spec): Carried() for spec in options.target or ()} or _find_targets()
    if file == _FILE.absolute():
        _say(f"{_FILE} has [tool.servecheck] already, and is left as it is.")
        listed = {*settings.target, *(each.spec for each in settings.targets.values())}
        for spec in (spec for spec in targets if spec not in listed):
            _say(f"Its targets do not include {spec}.")
        return 0
    chosen = _relative(options.models) if options.models else None
    deployments = _deployments(targets, chosen, is_complete=bool(options.target))
    if not deployments:
        cause = "No server's image and no models were found at or below this folder."
        raise BadInput(cause, "Name them with --target=SPEC and --models=DIR.")
    proposal = propose(deployments)
    _append(proposal.lines)
    print(f"Added to {_FILE}:\n")
    for line in proposal.lines:
        _say(f"  {line}".rstrip())
    print()
    for note in proposal.notes:
        _say(note)
    _say(f"Next: {proposal.command}")
    return 0


def _say(text: str) -> None:
    print(printable(" ".join(text.splitlines())))


def _checked(spec: str) -> str:
    from pytest_servecheck.core.target import parse_target
    from pytest_servecheck.servers.base import server_kind

    target = parse_target(spec)
    server_kind(target.server).expand(target)
    return target.runs


def _find_targets() -> dict[str, Carried]:
    from pytest_servecheck.cli.discovery.production import Carried, carried_from
    from pytest_servecheck.cli.discovery.survey import find_images
    from pytest_servecheck.core.target import parse_target
    from pytest_servecheck.diagnosis.setup import age_notices, setup_of

    images, notes = find_images(Path())
    targets: dict[str, Carried] = {}
    for image in images:
        notes.append(f"Found {image.reference} in {image.file}.")
        notes += [f"  {each}" for each in age_notices(setup_of(parse_target(image.spec)))]
        carried = carried_from(image)
        targets.setdefault(image.spec, Carried()).fill_from(carried)
        notes += [f"  {each}" for each in carried.notes]
        if image.is_base:
            own = f"--servecheck-target={image.server}+image:NAME"
            notes.append(f"  To check it with what that file adds, build it and pass {own}.")
    if not images:
        notes.append("Found no server's image, so a local server is checked.")
    for note in dict.fromkeys(notes):
        _say(note)
    return targets


def _deployments(
    targets: Mapping[str, Carried], chosen: Path | None, *, is_complete: bool
) -> list[Deployment]:
    """Each server with its own models. With `is_complete`, no further server is added."""
    from pytest_servecheck.cli.discovery.survey import find_repositories, find_requirements
    from pytest_servecheck.cli.proposal import Deployment
    from pytest_servecheck.core.target import parse_target
    from pytest_servecheck.diagnosis.inspector import inspectors

    found: dict[str, Deployment] = {}
    for spec, carried in targets.items():
        server = parse_target(spec).server
        found.setdefault(server, Deployment(server)).targets[spec] = carried
    folders = {} if chosen and len(found) < 2 else find_repositories(Path())
    if chosen:
        folders[next(iter(find_repositories(chosen)), inspectors()[0].name)] = [chosen]
    # One server may serve what lies in another's layout, as Triton does a SavedModel.
    if len(found) == len(folders) == 1:
        folders = dict(zip(found, folders.values(), strict=True))
    for server, own in folders.items():
        if is_complete and server not in found:
            continue
        if own[1:]:
            names = ", ".join(map(str, own[:10]))
            raise BadInput(f"{len(own)} folders hold models: {names}.", "Choose with --models=DIR.")
        _say(f"Found models{f' for {server}' * (len(folders) > 1)} in {own[0]}.")
        deployment = found.setdefault(server, Deployment(server))
        deployment.models, deployment.requirements = own[0], find_requirements(own[0])
    for each in (each for each in found.values() if not each.models):
        _say(f"Found no models{f' for {each.server}' * (len(found) > 1)}: only the zoo will run.")
    return list(found.values())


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
