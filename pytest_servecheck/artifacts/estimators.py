"""What the bytes of a pickled scikit-learn model show. Nothing is unpickled.

joblib puts raw arrays between the opcodes, so the few that matter are searched for.
"""

from __future__ import annotations

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_servecheck.artifacts.errors import Damaged, Unread
from pytest_servecheck.artifacts.files import (
    COPY_AGAIN,
    children,
    is_folder,
    kind_of,
    opened,
    require_content,
    size_of,
)
from pytest_servecheck.core.files import has_content, is_clutter

SUFFIXES = (".joblib", ".pkl", ".pickle")
# Of a larger file, packed or unpacked, this much is searched.
MAX_BYTES = 64 * 2**20

_UNPACKERS: Mapping[bytes, Callable[[], Any]] = {
    b"\x78": zlib.decompressobj,
    b"\x1f\x8b": lambda: zlib.decompressobj(31),
    b"BZ": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lzma.LZMADecompressor,
    b"\x5d\x00": lzma.LZMADecompressor,
}
# What may stand between two values: a note for the memo, and the start of a frame.
_GAP = rb"(?:\x94|q.|r....)?(?:\x95.{8})?"
_TEXT = rb"(?:\x8c(.)|X(.)\0\0\0)"
_FEATURES = re.compile(rb"n_features_in_" + _GAP + rb"(?:K(.)|M(..)|J(....))", re.DOTALL)
_VERSION = re.compile(rb"_sklearn_version" + _GAP + _TEXT, re.DOTALL)
_FROM_MAIN = re.compile(rb"(?:\x8c\x08|X\x08\0\0\0)__main__" + _GAP + _TEXT, re.DOTALL)
_FROM_MAIN_AS_LINES = re.compile(rb"c__main__\n(\w{1,200})\n")


@dataclass(frozen=True)
class Estimator:
    # Of the scikit-learn that wrote it. Empty for any other pickle.
    version: str
    has_trees: bool
    # A class or function that it takes from the script that wrote it.
    from_main: str


def pickles_in(folder: Path) -> list[Path]:
    """As `sklearnserver` finds them. A broken link counts only in place of any, to be named."""
    named = [each for each in children(folder) if each.name.endswith(SUFFIXES)]
    named = [each for each in named if not is_folder(each)]
    return list(filter(has_content, named)) or [each for each in named if not is_clutter(each.name)]


def read_estimator(path: Path) -> Estimator:
    data = unpacked(path)
    lines = _FROM_MAIN_AS_LINES.search(data)
    from_main = lines[1].decode() if lines else _text_after(_FROM_MAIN, data)
    return Estimator(
        _text_after(_VERSION, data),
        b"sklearn.tree._tree" in data,
        # cloudpickle stores such code itself.
        "" if b"cloudpickle" in data else from_main,
    )


def features_in(data: bytes) -> int:
    """The number of columns that the first estimator in a pickle was fitted on, or 0."""
    found = _FEATURES.search(data)
    return int.from_bytes(found[found.lastindex or 0], "little") if found else 0


def _text_after(pattern: re.Pattern[bytes], data: bytes) -> str:
    found = pattern.search(data)
    if found is None:
        return ""
    return data[found.end() : found.end() + ord(found[1] or found[2])].decode(errors="replace")


def unpacked(path: Path) -> bytes:
    head, size = require_content(path), size_of(path)
    unpack = next((make() for magic, make in _UNPACKERS.items() if head.startswith(magic)), None)
    with opened(path) as file:
        data = file.read(MAX_BYTES)
        file.seek(max(size - 16, 0))
        # The opcode that ends a pickle.
        is_whole = file.read().rstrip().endswith(b".")
    if unpack:
        try:
            data = unpack.decompress(data, MAX_BYTES)
        except (OSError, zlib.error, lzma.LZMAError):
            raise Damaged(path, "is compressed, and corrupt", COPY_AGAIN) from None
        is_whole = unpack.eof or MAX_BYTES in (len(data), min(size, MAX_BYTES))
    if data and (kind := kind_of(data)) != "a Python pickle":
        if kind:
            raise Damaged(path, f"is {kind}, not a pickle", "Save the model with joblib.dump.")
        raise Unread(path, "is no pickle of protocol 2 or later, or is compressed with LZ4")
    if not is_whole:
        raise Damaged(path, "is cut off: the pickle does not end", COPY_AGAIN)
    return data
