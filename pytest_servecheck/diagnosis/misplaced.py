"""What a model did not find, and that lies elsewhere among the user's files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import children, files_below, is_present
from pytest_servecheck.core.finding import Finding

_MODULE = re.compile(r"No module named '(\w+)'")
_FILE = re.compile(r"No such file or directory: '([^'\n]+)'")
_MOST_FILES = 20
FROM_OWN_FILE = "Build the path from the code's own place: Path(__file__).parent / NAME."


def misplaced(said: str, folder: Path) -> Finding | None:
    if (module := _MODULE.search(said)) and (path := module_near(module[1], folder)):
        cause = (
            f"The model imports {module[1]}, which is likely your own {shown(path, folder)}. "
            "The server's Python does not look in that folder."
        )
        fix = f"Put {path.name} beside the file that imports it."
        return Finding("model.missing-import", "error", None, cause, "", fix)
    if file := _FILE.search(said):
        wanted = PurePosixPath(file[1])
        if path := file_named(wanted.name, folder):
            where = "" if wanted.is_absolute() else ", from the server's working directory"
            cause = f"The code opens {wanted}{where}, and the file is {shown(path, folder)}."
            return Finding("model.layout", "error", None, cause, "", FROM_OWN_FILE)
    return None


def file_named(name: str, folder: Path) -> Path | None:
    """None if there are several, since one in each version is not misplaced."""
    found = [each for each in own_files(folder) if each.name == name]
    return found[0] if len(found) == 1 else None


def shown(path: Path, folder: Path) -> str:
    return path.relative_to(folder.parent).as_posix()


def own_files(folder: Path) -> Iterator[Path]:
    for each in files_below(folder):
        if isinstance(each, Path) and "site-packages" not in each.relative_to(folder).parts:
            yield each


def own_code(folder: Path) -> list[Path]:
    return [each for each in own_files(folder) if each.suffix == ".py"][:_MOST_FILES]


def module_near(name: str, folder: Path) -> Path | None:
    places = {each.parent for each in own_files(folder)}
    # Another version's copy is for that version.
    near = [*sorted(each for each in places if not each.name.isdecimal()), folder, folder.parent]
    with suppress(ReadError):
        near += children(folder.parent)
    for place in near:
        if is_present(place / f"{name}.py"):
            return place / f"{name}.py"
        if is_present(place / name / "__init__.py"):
            return place / name
    return None
