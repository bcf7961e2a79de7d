"""What a path in `samples` stands for: one file, or those of a folder or a glob."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_servecheck.core.files import is_clutter


def matches_of(source: Path) -> list[Path]:
    """Itself if it exists, whatever characters it has, and otherwise what it matches."""
    if os.path.lexists(source):
        return [source]
    root = next((each for each in source.parents if os.path.isdir(each)), Path())  # noqa: PTH112
    pattern = str(source.relative_to(root))
    try:
        found = list(root.glob(pattern)) if re.search(r"[*?[]", pattern) else []
    except ValueError:
        # As for "**.json".
        return []
    wanted = {each for each in found if not any(map(is_clutter, each.relative_to(root).parts))}
    # "**" matches a folder and what is in it, which must not be read twice.
    return sorted((each for each in wanted if wanted.isdisjoint(each.parents)), key=in_order)


def files_in(source: Path, is_one_request: Callable[[Path], bool]) -> Iterator[Path]:
    """Each file, and each folder whose files make up one request."""
    for match in matches_of(source):
        yield from _walk(match, is_one_request, ())


def entries_of(folder: Path) -> list[Path]:
    return sorted((each for each in folder.iterdir() if not is_clutter(each.name)), key=in_order)


def in_order(path: Path) -> list[str | int]:
    """2.json comes before 10.json."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]


def _walk(
    path: Path, is_one_request: Callable[[Path], bool], above: tuple[Path, ...]
) -> Iterator[Path]:
    if not path.is_dir() or is_one_request(path):
        yield path
    elif path.resolve() not in above:
        entries = entries_of(path)
        # ONNX keeps a model beside its test data.
        has_test_data = any(each.name.startswith("test_data_set_") for each in entries)
        for entry in (each for each in entries if not (has_test_data and each.suffix == ".onnx")):
            yield from _walk(entry, is_one_request, (*above, path.resolve()))
