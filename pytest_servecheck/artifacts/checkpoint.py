"""The index of a TensorFlow checkpoint: a LevelDB table of `tensor_bundle.proto` entries."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path

from pytest_servecheck.artifacts.errors import Unread
from pytest_servecheck.artifacts.files import read_small, require_content
from pytest_servecheck.artifacts.snappy import decompress
from pytest_servecheck.artifacts.wire import (
    CutOff,
    Malformed,
    Message,
    Source,
    read_varint,
    reading,
)

MAX_INDEX = 64 * 2**20

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER = 48
# TensorFlow 1 compressed the blocks of an index.
_SNAPPY = 1


def shard_sizes(index: Path) -> dict[Path, int]:
    """Each data file that the index uses, with the least size at which it holds its tensors."""
    require_content(index)
    table = read_small(index, MAX_INDEX)
    with reading(index, "a checkpoint index"):
        if len(table) < _FOOTER or not table.endswith(_MAGIC):
            raise CutOff("its footer is missing")
        footer = table[-_FOOTER:]
        after_first_handle = read_varint(footer, read_varint(footer, 0)[1])[1]
        blocks, shards, ends = _Table(index, table), 1, dict[int, int]()
        for _, handle in blocks.values(footer[after_first_handle:]):
            for has_key, value in blocks.values(handle):
                entry = Message(Source(io.BytesIO(value), len(value)), 0, len(value))
                if has_key:
                    shard = entry.number(3)
                    ends[shard] = max(ends.get(shard, 0), entry.number(4) + entry.number(5))
                else:
                    shards = entry.number(1)
    return {
        index.with_suffix(f".data-{shard:05}-of-{shards:05}"): end for shard, end in ends.items()
    }


class _Table:
    def __init__(self, index: Path, content: bytes) -> None:
        self._index, self._content = index, content
        # Each block may unpack to twenty times its size, and be named any number of times.
        self._room = 4 * MAX_INDEX

    def values(self, handle: bytes) -> Iterator[tuple[bool, bytes]]:
        """Each value of a block, and whether its key has any length: the header's has none."""
        block, at = self._block(handle), 0
        restarts = int.from_bytes(block[-4:], "little")
        while at < len(block) - 4 * (restarts + 1):
            shared, at = read_varint(block, at)
            own, at = read_varint(block, at)
            length, at = read_varint(block, at)
            at += own + length
            yield bool(shared + own), block[at - length : at]

    def _block(self, handle: bytes) -> bytes:
        start, at = read_varint(handle, 0)
        end = start + read_varint(handle, at)[0]
        if not start + 4 <= end < len(self._content):
            raise Malformed("a block lies outside the file")
        block, compression = self._content[start:end], self._content[end]
        if compression == _SNAPPY:
            block = decompress(block, self._room)
            self._room -= len(block)
        elif compression:
            raise Unread(self._index, "is compressed, and not with Snappy")
        return block
