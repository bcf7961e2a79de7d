"""The header of a GGUF file. The format's own library takes seconds over a large vocabulary."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pytest_servecheck.artifacts.errors import Damaged, Unread
from pytest_servecheck.artifacts.files import COPY_AGAIN, opened, require_format, size_of

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_LARGEST_HEADER, _MOST_VALUES, _MOST_AXES = 2**28, 5_000_000, 4


@dataclass(frozen=True)
class Header:
    metadata: Mapping[str, Any]
    # The bytes that the file needs, to hold every tensor.
    size: int


def read_header(path: Path) -> Header:
    if not require_format(path, "a GGUF file", "a GGUF file").startswith(b"GGUF"):
        raise Damaged(path, "is not a GGUF file", COPY_AGAIN)
    with opened(path) as file:
        reader = _Reader(path, file)
        _, version, tensors, keys = reader.unpack("4sIQQ")
        if version not in (2, 3):
            raise Unread(path, f"is of GGUF version {version}, or is big-endian")
        reader.count(tensors + keys)
        metadata = {reader.string(): reader.value(*reader.unpack("I")) for _ in range(keys)}
        end = max((reader.tensor_end() for _ in range(tensors)), default=0)
        alignment = metadata.get("general.alignment", 32)
        if not (isinstance(alignment, int) and alignment > 0):
            raise reader.damaged()
        start = file.tell() + -file.tell() % alignment
        return Header(metadata, start + end if tensors else file.tell())


class _Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._left, self._read, self._values = size_of(path), 0, 0

    def damaged(self) -> Damaged:
        return Damaged(self._path, "is cut off, or its header is damaged", COPY_AGAIN)

    def count(self, values: int) -> None:
        self._values += values
        if values > self._left:
            raise self.damaged()
        if self._values > _MOST_VALUES:
            raise Unread(self._path, f"has more than {_MOST_VALUES:,} values in its header")

    def take(self, size: int) -> bytes:
        self._left, self._read = self._left - size, self._read + size
        if self._left < 0:
            raise self.damaged()
        if self._read > _LARGEST_HEADER:
            raise Unread(self._path, f"has a header of more than {_LARGEST_HEADER:,} bytes")
        return self._file.read(size)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def string(self) -> str:
        return self.take(int.from_bytes(self.take(8), "little")).decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind in _NUMBERS:
            return self.unpack(_NUMBERS[kind])[0]
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            raise self.damaged()
        inner, length = self.unpack("IQ")
        self.count(length)
        if inner in _NUMBERS:
            return self.unpack(f"{length}{_NUMBERS[inner]}")
        if inner != _STRING:
            raise Unread(self._path, "has nested arrays in its header")
        return tuple(self.string() for _ in range(length))

    def tensor_end(self) -> int:
        from gguf import GGML_QUANT_SIZES

        self.string()
        [axes] = self.unpack("I")
        if axes > _MOST_AXES:
            raise self.damaged()
        *shape, kind, offset = self.unpack(f"{axes}QIQ")
        # Of a type that is newer than the library, only the start is known.
        block, block_bytes = GGML_QUANT_SIZES.get(kind, (1, 0))
        return int(offset + math.prod(shape) // block * block_bytes)
