"""Find the user's text models: GGUF files and Hugging Face folders, alone or in a folder."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import is_folder, uncluttered
from pytest_servecheck.artifacts.text_metadata import is_model_folder, read_metadata
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files

_PART = re.compile(r"(.+)-([0-9]{5})-of-([0-9]{5})\.gguf")
# Hugging Face repositories often hold the same weights in these forms too.
_OTHER_FORMS = ("onnx", "openvino", "original", "coreml", "runs")
_OTHER_SUFFIXES = (".gguf", ".onnx", ".h5", ".msgpack", ".ot")


def is_gguf(path: Path) -> bool:
    return path.suffix.lower() == ".gguf"


def parts_of(file: Path) -> list[Path]:
    """A large model is split into numbered files."""
    if not (named := _PART.fullmatch(file.name)):
        return [file]
    numbers = range(1, max(int(named[3]), 1) + 1)
    return [file.with_name(f"{named[1]}-{n:05}-of-{named[3]}.gguf") for n in numbers]


def files_of(weights: Path) -> Files:
    if not is_folder(weights):
        return {part.name: part for part in parts_of(weights)}
    entries = (each for each in uncluttered(weights) if each.name not in _OTHER_FORMS)
    return {each.name: each for each in entries if each.suffix not in _OTHER_SUFFIXES}


def weights_in(folder: Path) -> list[Path]:
    """Its GGUF files or, if it has none and is a model, the folder itself."""
    files = [each for each in uncluttered(folder) if is_gguf(each) and parts_of(each)[0] == each]
    whole = [each for each in files if not _is_accessory(each)]
    return whole or [folder] * is_model_folder(folder)


def model_paths(path: Path, within: Callable[[Path], list[Path]] = weights_in) -> dict[str, Path]:
    """By name. A subfolder that holds one model gives it its name."""
    if not is_folder(path):
        return {_name_of(path): parts_of(path)[0]}
    found = [(_name_of(each), each) for each in within(path)]
    for folder in () if is_model_folder(path) else filter(is_folder, uncluttered(path)):
        inner = within(folder)
        found += [(f"{folder.name}-{_name_of(e)}" if inner[1:] else folder.name, e) for e in inner]
    if not found:
        raise BadInput(
            f"{path} holds no text model.",
            "Name a GGUF file, a Modelfile, a Hugging Face folder, or a folder of those.",
        )
    return _by_name(found)


def _is_accessory(file: Path) -> bool:
    with suppress(ReadError):
        return read_metadata(file).is_accessory
    return False


def _name_of(path: Path) -> str:
    if is_folder(path):
        return path.name
    if named := _PART.fullmatch(path.name):
        return named[1]
    return re.sub(r"(?i)\.gguf$|\.?modelfile\.?", "", path.name) or path.parent.name


def _by_name(found: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for name, path in found:
        if named.setdefault(name, path) != path:
            raise BadInput(f"{named[name]} and {path} are both called {name!r}.", "Rename one.")
    return named
