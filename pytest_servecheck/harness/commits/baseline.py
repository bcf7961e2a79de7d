"""Find the user's models in a commit, and make their copy the baseline's folder."""

from __future__ import annotations

import json
import os
import posixpath
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pytest_servecheck.artifacts.repository import list_models
from pytest_servecheck.core.errors import BadInput, SetupError
from pytest_servecheck.core.files import is_clutter, walk
from pytest_servecheck.core.model_settings import GitModels
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.text import printable
from pytest_servecheck.diagnosis.checks.layout import is_model
from pytest_servecheck.diagnosis.inspection import existing
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.harness.boot import places_for_models
from pytest_servecheck.harness.commits.git import Git
from pytest_servecheck.harness.commits.server import as_committed
from pytest_servecheck.harness.commits.sharing import share_ignored
from pytest_servecheck.harness.commits.tree import Tree, is_in, path_in
from pytest_servecheck.harness.plan import Plan, with_models
from pytest_servecheck.launchers.run_folder import RunFolder


@dataclass(frozen=True)
class Checkout:
    folder: str
    # As the user named it, with the commit that this was.
    label: str
    # The same with the commit alone, which a later fetch does not move.
    pinned: str
    # What the baseline got from the working tree, as the candidate did.
    shared: list[str]
    # The copies of the settings and of their files, by their paths in the working tree.
    files: dict[str, str]


def check_out_once(plan: Plan, run: RunFolder, here: Path, pinned: str = "") -> Checkout:
    """Once on each machine. `pinned` is the controller's. The run's end removes the copy."""
    models = plan.targets[0].settings.model_repository
    assert plan.committed
    assert isinstance(models, Path)
    wanted = replace(plan.committed, ref=pinned.split(":")[1]) if pinned else plan.committed

    def write() -> str:
        try:
            home = run.model_folder(run.workspace("commit"), models, places_for_models()).path
            return json.dumps(asdict(check_out(replace(plan, committed=wanted), here, home)))
        except OSError as error:
            raise SetupError(f"The models of {wanted} cannot be copied: {error}.") from None

    return Checkout(**json.loads(run.once("checkout", write)))


def with_checkout(plan: Plan, checkout: Checkout) -> Plan:
    copies = {Path(now): Path(then) for now, then in checkout.files.items()}
    baseline = with_models(as_committed(plan, copies.get), Path(checkout.folder))
    pinned = {"baseline_models": f"--servecheck-baseline-models={checkout.pinned}"}
    options = {**plan.repeat_options, **pinned}
    return replace(plan, targets=(baseline, *plan.targets[1:]), repeat_options=options)


def check_out(plan: Plan, here: Path, home: Path) -> Checkout:
    """The plan's baseline has the working tree's folder of models. The copy goes below `home`."""
    wanted, target = plan.committed, plan.targets[0]
    assert wanted
    assert isinstance(target.settings.model_repository, Path)
    models = existing(target.settings.model_repository)
    git, path = _locate(models, here)
    commit = _commit(git, wanted.ref)
    old_path = _given_path(wanted) if wanted.path else path
    # A model takes its name from its folder, which may be the top of the repository.
    tree = Tree(git, commit, home.resolve() / git.top.name)
    tree.write(old_path)
    copy = tree.folder / old_path
    if not _holds_files(copy, tree.folder):
        raise _nothing_there(wanted, tree, old_path, git, path)
    config = inspector_named(target.server).config_file
    is_one = is_model(models, config)
    if is_one and old_path:
        _write_neighbours(tree, posixpath.dirname(old_path), config)
    shared = [*tree.outside, *_named_by_settings(target)]
    for other in tree.wanted:
        then = tree.folder / other
        # A path through a link is wanted under its real name too, or else is not ours to fill.
        if os.path.realpath(then) == str(then):
            now = models if other == old_path else git.top / other
            shared += share_ignored(now, then, holds_models=then == copy.resolve() and not is_one)
    files, lacking = _server_files(plan, tree)
    shared += lacking
    names = (each if (name := path_in(git.top, each)) is None else name for each in shared)
    return Checkout(
        folder=str(copy),
        label=f"{wanted}, commit {commit[:10]}",
        pinned=str(replace(wanted, ref=commit)),
        shared=sorted({printable(str(name)) for name in names}),
        files=files,
    )


def _server_files(plan: Plan, tree: Tree) -> tuple[dict[str, str], list[Path]]:
    """The copies of those that say what the server gets, and those that the commit lacks."""
    files: dict[str, str] = {}
    lacking: list[Path] = []

    def committed(path: Path) -> Path | None:
        if name := path_in(tree.top, path):
            tree.write(name)
            if (tree.folder / name).exists():
                files[str(path)] = str(tree.folder / name)
                return tree.folder / name
        if path != plan.settings_file:
            lacking.append(path)
        return None

    as_committed(plan, committed)
    return files, lacking


def _locate(models: Path, here: Path) -> tuple[Git, str]:
    """The repository whose commits the user means, and the models' path in it.

    That is the one that they work in, if it holds the models, be it by a link or a submodule.
    """
    real = models.resolve()
    own, around = Git.around(real if real.is_dir() else real.parent), Git.around(here)
    if around and (path := path_in(around.top, models)) is not None:
        steps = [each.as_posix() for each in (Path(path), *Path(path).parents[:-1])]
        if own == around or any(step in around.files(step, "--cached") for step in steps):
            return around, path
    if own is None:
        raise BadInput(
            f"{models} is in no git repository.",
            "Name a folder as the baseline's models. In a container, mount .git too.",
        )
    return own, path_in(own.top, real) or ""


def _commit(git: Git, ref: str) -> str:
    if commit := git.commit(ref):
        return commit
    if git.commit(f"origin/{ref}"):
        fix = f"Did you mean git:origin/{ref}?"
    elif git.is_shallow():
        fix = (
            "The clone is shallow, so fetch that commit first: with fetch-depth: 0 in GitHub "
            "Actions, GIT_DEPTH: 0 in GitLab CI, or `git fetch --unshallow`."
        )
    else:
        fix = "Name a branch, a tag or a commit, and fetch it if it is only on the remote."
    raise BadInput(f"The repository {git.top} has no commit {ref!r}.", fix)


def _given_path(wanted: GitModels) -> str:
    path = posixpath.normpath(wanted.path)
    if path.startswith("/") or path.partition("/")[0] == "..":
        raise BadInput(f"{wanted} leaves the repository.", "Give the path from its top.")
    return "" if path == "." else path


def _holds_files(copy: Path, top: Path) -> bool:
    """Else both sides would get the very same models, and agree."""
    if not os.path.isdir(copy) or not copy.resolve().is_relative_to(top):  # noqa: PTH112
        return False
    files = (Path(name) for name, content in walk({".": copy}) if content)
    return any(not (is_clutter(file.name) or file.suffix == ".dvc") for file in files)


def _nothing_there(wanted: GitModels, tree: Tree, old_path: str, git: Git, path: str) -> BadInput:
    fix = "If git does not hold them, name a folder with the old models instead."
    own = [name.removeprefix(path).lstrip("/") for name in git.files(path, "--cached")]
    ends = tuple(f"/{name}" for name in own[:100] if "/" in name)
    alike = [name for name in tree.paths if name.endswith(ends)]
    folders = (name.removesuffix(end) for name in alike for end in ends if name.endswith(end))
    if likely := next((each for each in folders if each != old_path), None):
        fix = f"If they have moved, name their old place, as in {replace(wanted, path=likely)}."
    return BadInput(f"git:{wanted.ref} has no models in {old_path or 'its top folder'!r}.", fix)


def _write_neighbours(tree: Tree, parent: str, config: str) -> None:
    """A lone model may call those beside it."""
    folder = tree.top / parent
    beside = list_models(folder) if os.access(folder, os.R_OK) else []
    names = [posixpath.join(parent, each.name) for each in beside if is_model(each, config)]
    configs = (posixpath.split(name) for name in tree.paths)
    names += [own for own, file in configs if file == config and posixpath.dirname(own) == parent]
    for name in filter(None, dict.fromkeys(names)):
        # One that is new is not the baseline's, and one that git ignores whole is shared.
        if any(is_in(path, name) for path in tree.paths) or not Git(tree.top).files(
            name, "--cached", "--others"
        ):
            tree.write(name)


def _named_by_settings(target: Target) -> Iterator[Path]:
    """Such as a further repository of models, which the server reads where it lies."""
    settings = target.settings
    values = (each.rpartition("=")[2] for each in settings.arguments)
    yield from (Path(value) for value in values if "/" in value and os.path.isdir(value))  # noqa: PTH112
    yield from (each.source for each in settings.mounts if not each.writable)
