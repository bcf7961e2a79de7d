"""What a file is, whatever its name says."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pytest_servecheck.artifacts.files import is_lfs_pointer
from pytest_servecheck.user_models.samples.wanted import Unusable, require_small

_HEAD_BYTES = 2**16
_EXPORT = "Save its values as CSV, JSON or .npy."
# The start of the file, its kind, and the way out.
_CONTAINERS = (
    (rb"\x93NUMPY", "a NumPy array", "Give it a name that ends in .npy."),
    (
        rb"PK\x03\x04.{26}[^\x00]{1,200}\.npy",
        "a NumPy archive",
        "Give it a name that ends in .npz.",
    ),
    (rb"PK\x03\x04", "a zip archive, as .xlsx and .pt files are", _EXPORT),
    (rb"\xd0\xcf\x11\xe0", "an old Office document, such as .xls", _EXPORT),
    (rb"PAR1", "a Parquet file", "Give it a name that ends in .parquet."),
    (rb"ARROW1|FEA1", "an Arrow file", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"\x89HDF\r\n", "an HDF5 file", _EXPORT),
    (rb"MATLAB \d", "a MATLAB file", _EXPORT),
    (rb"SQLite format 3", "a SQLite database", _EXPORT),
    (rb'.{4}\x00{4}\{"', "a safetensors file", _EXPORT),
    (
        rb"\x80[\x04\x05]\x95|\x80[\x02-\x05][c\]}(].*\.\Z",
        "a pickle, which is never loaded",
        _EXPORT,
    ),
    (rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "a compressed file", "Unpack it."),
)
_MEDIA = re.compile(
    rb"\x89PNG|\xff\xd8\xff[\xc0-\xfe]|GIF8[79]a|II\*\x00|MM\x00\*|BM.{4}\x00{4}.{4}[(l|]\x00{3}"
    rb"|RIFF|OggS|fLaC|ID3[\x02-\x04]\x00|.{4}ftyp|%PDF-",
    re.DOTALL,
)


def refuse_container(content: bytes) -> None:
    for start, kind, fix in _CONTAINERS:
        if re.match(start, content, re.DOTALL):
            raise Unusable(f"it is {kind}", fix)


def refuse_stand_in(head: bytes) -> None:
    if is_lfs_pointer(head):
        raise Unusable("it is a Git LFS pointer", "Run `git lfs install && git lfs pull`.")


def is_media(content: bytes) -> bool:
    """True for an encoded image, sound, film or document."""
    return bool(_MEDIA.match(content))


def read_head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def read_whole(file: Path) -> bytes:
    require_small(file.stat().st_size)
    refuse_stand_in(content := file.read_bytes())
    return content


@contextmanager
def open_text(file: Path, newline: str | None = None) -> Iterator[TextIO]:
    refuse_container(head := read_head(file))
    encoding = json.detect_encoding(head)
    try:
        with file.open(encoding=encoding, newline=newline) as text:
            yield text
    except UnicodeDecodeError:
        with file.open(encoding=encoding, errors="replace") as text:
            line = next((n for n, each in enumerate(text, start=1) if "\ufffd" in each), 1)
        fix = 'Save it as UTF-8, which a spreadsheet calls "CSV UTF-8".'
        raise Unusable(f"line {line} is not UTF-8, UTF-16 or UTF-32", fix) from None
