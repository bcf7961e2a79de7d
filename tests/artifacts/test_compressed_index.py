"""TensorFlow 1 wrote the blocks of a checkpoint's index with Snappy."""

import pytest

from pytest_servecheck.artifacts.checkpoint import shard_sizes
from pytest_servecheck.artifacts.errors import Damaged
from pytest_servecheck.artifacts.snappy import decompress
from pytest_servecheck.artifacts.wire import Malformed, TooLarge
from tests.diagnosis.support import FILES

PLAIN = b"dense/kernel dense/bias " + b"ab" * 50 + b" dense/kernel"
# What cramjam 2 makes of it: literals, a near copy, and far copies that overlap themselves.
PACKED = b"\x89\x010dense/kernel \t\r\x18bias ab\xfe\x02\x00\x86\x02\x000 dense/kernel"
VARIABLES = FILES / "tensorflow/dense/variables"
ENTRIES_END, MAGIC = 118, 8


def index_with(folder, packed):
    """One compressed block of entries, then the block that points at it, and the footer."""
    pointers = bytes([0, 1, 2, ord("x"), 0, len(packed), 0, 0, 0, 0, 1, 0, 0, 0])
    blocks = packed + b"\x01\0\0\0\0" + pointers + bytes(5)
    handles = bytes([0, 0, len(packed) + 5, len(pointers)]).ljust(40, b"\0")
    magic = (VARIABLES / "variables.index").read_bytes()[-MAGIC:]
    (folder / "variables.index").write_bytes(blocks + handles + magic)
    return folder / "variables.index"


def test_snappy_is_unpacked_within_a_limit():
    assert decompress(PACKED, len(PLAIN)) == PLAIN
    with pytest.raises(TooLarge):
        decompress(PACKED, len(PLAIN) - 1)


@pytest.mark.parametrize("block", [PACKED[:-1], PACKED[:18], PACKED + b"\0x", b"\x04\x01\x01"])
def test_damaged_snappy_is_refused(block):
    with pytest.raises(Malformed):
        decompress(block, 1000)


def test_a_compressed_index_gives_the_size_of_its_shard(tmp_path):
    entries = (VARIABLES / "variables.index").read_bytes()[:ENTRIES_END]
    packed = bytes([ENTRIES_END, 60 * 4, ENTRIES_END - 1]) + entries
    shard = VARIABLES / "variables.data-00000-of-00001"

    sizes = shard_sizes(index_with(tmp_path, packed))

    assert sizes == {tmp_path / shard.name: shard.stat().st_size}
    with pytest.raises(Damaged, match="corrupt"):
        shard_sizes(index_with(tmp_path, packed[:-1]))
