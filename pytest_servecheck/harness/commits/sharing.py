"""Give a commit's models the files that git ignores, which only the working tree has."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import is_clutter, walk
from pytest_servecheck.harness.commits.git import Git
from pytest_servecheck.launchers.model_folder import LARGEST_SMALL_FILE


def share_ignored(now: Path, then: Path, *, holds_models: bool) -> list[Path]:
    """From the working tree's `now` into the commit's copy `then`. Returns what was shared."""
    if not now.exists():
        return []
    ignored, kept = _split(now)
    new = {
        folder
        for file in kept
        for folder in file.parents[:-1]
        if _is_new(then / folder, file, is_model=holds_models and len(folder.parts) == 1)
    }
    shared = [
        file
        for file in ignored
        if "__pycache__" not in file.parts
        and new.isdisjoint(file.parents)
        and _is_free(then, file)
        and (now / file).is_file()
    ]
    for file in shared:
        _refuse_other_content(now / file, then / file)
        (then / file).parent.mkdir(parents=True, exist_ok=True)
        # A server gets its own copy in any case, so large weights are not copied twice.
        if (now / file).stat().st_size > LARGEST_SMALL_FILE:
            (then / file).symlink_to(now / file)
        else:
            shutil.copy(now / file, then / file)
    return [now / file for file in shared]


def _split(path: Path) -> tuple[list[Path], list[Path]]:
    """The files that git ignores and the others, from `path`, those of submodules included."""
    real = path.resolve()
    git = Git.around(real if real.is_dir() else real.parent)
    if git is None:
        return list(_files_below(path)), []
    inside = real.relative_to(git.top)

    def listed(*kinds: str) -> list[Path]:
        found = (git.top / name for name in git.files(inside.as_posix(), *kinds))
        return [each.relative_to(real) for each in found if each.is_relative_to(real)]

    ignored = [
        name / file
        for name in listed("--others", "--ignored")
        for file in _files_below(path / name)
    ]
    kept = listed("--cached", "--others")
    for module in [name for name in kept if name.parts and _is_repository(path / name)]:
        theirs, others = _split(path / module)
        ignored += [module / file for file in theirs]
        kept += [module / file for file in others]
    return ignored, kept


def _is_repository(path: Path) -> bool:
    return not path.is_symlink() and (path / ".git").exists()


def _files_below(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield Path()
    for name, content in walk({".": path}) if path.is_dir() else ():
        if content and ".git" not in Path(name).parts:
            yield Path(name)


def _is_new(folder: Path, file: Path, *, is_model: bool) -> bool:
    """Of a model or version that the commit lacks, weights alone would make half a model.

    A folder with no other beside it may well have been there, with nothing but ignored files.
    """
    if folder.exists():
        return False
    if is_model:
        return True
    has_neighbour = folder.parent.is_dir() and any(map(Path.is_dir, folder.parent.iterdir()))
    return has_neighbour and folder.name.isdigit() and not is_clutter(file.name)


def _is_free(then: Path, file: Path) -> bool:
    """What the commit has wins. Behind one of its links may lie the user's own folder."""
    above = (then / folder for folder in file.parents[:-1])
    is_blocked = any(each.is_symlink() or each.is_file() for each in above)
    return not (is_blocked or os.path.lexists(then / file))


def _refuse_other_content(now: Path, then: Path) -> None:
    """DVC keeps a file out of git, and commits its hash beside it or beside a folder above."""
    for ours, theirs in zip((now, *now.parents[:-1]), (then, *then.parents[:-1]), strict=False):
        notes = [each.with_name(f"{each.name}.dvc") for each in (ours, theirs)]
        if all(map(Path.is_file, notes)) and notes[0].read_bytes() != notes[1].read_bytes():
            raise BadInput(
                f"{notes[0]} has changed, so that commit had another {ours.name}, which git "
                "does not hold.",
                "Get its models with `dvc get`, and name their folder as the baseline's models.",
            )
