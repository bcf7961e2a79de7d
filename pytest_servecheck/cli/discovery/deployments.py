"""Match a repository's servers with its folders of models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.cli.discovery.images import Image
from pytest_servecheck.cli.discovery.production import Carried, carried_from
from pytest_servecheck.cli.discovery.repositories import find_repositories, find_requirements
from pytest_servecheck.cli.discovery.survey import find_images
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.target import parse_target
from pytest_servecheck.diagnosis.inspector import inspectors
from pytest_servecheck.diagnosis.setup import age_notices, setup_of

_MOST_FOLDERS = 10


@dataclass(frozen=True)
class Source:
    """A target, and what one file says that production gives it."""

    spec: str
    carried: Carried = field(default_factory=Carried)
    image: Image | None = None

    @property
    def server(self) -> str:
        return parse_target(self.spec).server

    def is_near(self, models: Path) -> bool:
        home = self.image.file.parent if self.image else Path()
        return models.is_relative_to(home) or home.is_relative_to(models)


@dataclass
class Deployment:
    """One server with one folder of models, as the repository runs it."""

    server: str
    # What production gives each target.
    targets: dict[str, Carried] = field(default_factory=dict)
    models: Path | None = None
    # Of the models, where no image says what it installs.
    requirements: list[str] = field(default_factory=list)


def find_sources() -> tuple[list[Source], list[str]]:
    """With notes on what was found, and on what was left out."""
    images, notes = find_images(Path())
    sources = [Source(image.spec, carried_from(image), image) for image in images]
    for image, source in zip(images, sources, strict=True):
        notes.append(f"Found {image.reference} in {image.file}.")
        aged = age_notices(setup_of(parse_target(image.spec)))
        notes += [f"  {each}" for each in (*aged, *source.carried.notes)]
        if image.build:
            own = f"--servecheck-target={image.server}+image:NAME"
            notes.append(f"  To check it with what that file adds, build it and pass {own}.")
    if not images:
        notes.append("Found no server's image, so the models' files decide the server.")
    return sources, list(dict.fromkeys(notes))


def find_deployments(
    sources: Sequence[Source], chosen: Path | None, say: Callable[[str], None]
) -> list[Deployment]:
    """Where the user named the targets, no further server is added."""
    servers = list(dict.fromkeys(each.server for each in sources))
    folders = {} if chosen and len(servers) < 2 else find_repositories(Path(), servers)
    if chosen:
        folders[next(iter(find_repositories(chosen, servers)), inspectors()[0].name)] = [chosen]
    # One server may serve what lies in another's layout, as Triton does a SavedModel.
    if len(servers) == len(folders) == 1 and (chosen or _are_alike(*servers, *folders)):
        folders = dict(zip(servers, folders.values(), strict=True))
    if not any(each.image is None for each in sources):
        servers += [server for server in folders if server not in servers]
    found = []
    for server in servers:
        own = folders.get(server, [])
        if len(own) > _MOST_FOLDERS:
            names = ", ".join(map(str, own[:_MOST_FOLDERS]))
            raise BadInput(f"{len(own)} folders hold models: {names}.", "Choose with --models=DIR.")
        whose = f" for {server}" * (len(servers) > 1)
        if own:
            say(f"Found models{whose} in {', '.join(map(_spoken, own))}.")
        else:
            say(f"Found no models{whose}: only the zoo will run.")
        found += [_deployment(server, each, own, sources) for each in own] or [
            _deployment(server, None, own, sources)
        ]
    return found


def sources_for(
    server: str, models: Path | None, folders: Sequence[Path], sources: Sequence[Source]
) -> list[Source]:
    """A file that lies with one of the server's `folders` of models is not about the others."""
    own = [each for each in sources if each.server == server]
    if models is None or len(folders) < 2:
        return own
    fitting = [e for e in own if e.is_near(models) or not any(map(e.is_near, folders))]
    return sorted(fitting, key=lambda each: -len(each.image.file.parts) if each.image else 0)


def _deployment(
    server: str, models: Path | None, folders: Sequence[Path], sources: Sequence[Source]
) -> Deployment:
    found = Deployment(server, models=models)
    for source in sources_for(server, models, folders, sources):
        found.targets.setdefault(source.spec, Carried()).fill_from(source.carried)
    # What another server's image installs says nothing of this one.
    theirs = {line for e in sources if e.server != server for line in e.carried.requirements}
    listed = find_requirements(models) if models else []
    found.requirements = [each for each in listed if each not in theirs]
    return found


def _are_alike(one: str, other: str) -> bool:
    return len({each.serves_text for each in inspectors() if each.name in (one, other)}) == 1


def _spoken(folder: Path) -> str:
    return str(folder) if folder.parts else "this folder"
