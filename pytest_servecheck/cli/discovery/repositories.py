"""Find the folders that hold models, and the requirements that go with them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from pytest_servecheck.artifacts.files import deployed, is_folder
from pytest_servecheck.cli.discovery.files import is_deployed, walk
from pytest_servecheck.diagnosis.inspector import Inspector, inspectors, model_owner
from pytest_servecheck.diagnosis.subject import Setup

_REQUIREMENTS = "requirements.txt"


def find_repositories(root: Path, servers: Collection[str] = ()) -> dict[str, list[Path]]:
    """The folders that hold models, by their server. `servers` are those known to be deployed."""
    configs = {name for each in inspectors() for name in each.model_files}
    in_a_version = configs | {name for each in inspectors() for name in each.version_files}
    models, others = [], []
    for folder, folders, files in walk(root):
        is_version = folder.name.isdecimal() and not in_a_version.isdisjoint([*folders, *files])
        if is_version or not configs.isdisjoint(files):
            models.append(folder.parent if is_version else folder)
            folders.clear()
        else:
            others.append(folder)
    by_server: dict[Inspector, list[Path]] = {}
    for model in _preferred(models):
        by_server.setdefault(model_owner(model, Setup()), []).append(model)
    found = {server.name: _holding(own, root, server) for server, own in by_server.items()}
    others = [each for each in others if not any(map(each.is_relative_to, models))]
    for server in inspectors():
        if server.name in servers and (own := _text_models(server, others)):
            found[server.name] = _holding(own, root, server)
    # A repository of other models may keep a language model for their use, or for training.
    if found or servers:
        return found
    return _by_format(others, root)


def find_requirements(repository: Path) -> list[str]:
    """The files among the models, or else the nearest above them, if the models have code."""
    found = [(folder, files) for folder, _, files in walk(repository)]
    own = [folder / _REQUIREMENTS for folder, files in found if _REQUIREMENTS in files]
    if repository / _REQUIREMENTS in own and not repository.parts:
        # Below the top of a project lie those of its clients and docs.
        own = own[:1]
    if not own and any(name.endswith(".py") for _, files in found for name in files):
        above = (folder / _REQUIREMENTS for folder in repository.parents)
        own = [each for each in above if each.is_file()][:1]
    return [f"-r {each.as_posix()}" for each in own]


def _preferred(models: Sequence[Path]) -> list[Path]:
    unique = list(dict.fromkeys(models))
    return [each for each in unique if is_deployed(each)] or unique


def _text_models(server: Inspector, folders: Sequence[Path]) -> list[Path]:
    return _preferred([model for folder in folders for model in server.text_models_in(folder)])


def _by_format(folders: Sequence[Path], root: Path) -> dict[str, list[Path]]:
    """With no image, each text model goes to the server whose own format it has."""
    found = {}
    for server in inspectors():
        models = _text_models(server, folders)
        if own := [each for each in models if server.owns_path(_place_of(each))]:
            found[server.name] = _holding(own, root, server)
    return found


def _place_of(model: Path) -> Path:
    return model if is_folder(model) else model.parent


def _holding(models: Sequence[Path], root: Path, server: Inspector) -> list[Path]:
    """A model stands for itself where the folder above it is no repository of its server's."""

    def is_alone(model: Path) -> bool:
        if not is_folder(model):
            return False
        if model == root or any((model / name).is_file() for name in server.server_files):
            return True
        beside = [each for each in models if each.parent == model.parent]
        if model.parent == root:
            strays = set(filter(is_folder, deployed(root))).difference(beside)
            return len(beside) == 1 or bool(strays)
        # Such a server would find the models further down a second time.
        below = (each for each in models if each not in beside)
        return server.finds_its_models and any(e.is_relative_to(model.parent) for e in below)

    return list(dict.fromkeys(each if is_alone(each) else each.parent for each in models))
