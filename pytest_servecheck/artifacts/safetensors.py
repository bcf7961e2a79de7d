"""The header of a safetensors file: a length, then JSON that says where each tensor lies."""

from __future__ import annotations

import json
from pathlib import Path

from pytest_servecheck.artifacts.errors import Damaged
from pytest_servecheck.artifacts.files import COPY_AGAIN, opened, require_content

# The format's own limit.
_MAX_HEADER = 100_000_000


def needed_size(path: Path) -> int:
    length = int.from_bytes(require_content(path)[:8], "little")
    try:
        with opened(path) as file:
            file.seek(8)
            header = json.loads(file.read(length if length <= _MAX_HEADER else 0))
        ends = [int(each["data_offsets"][1]) for key, each in header.items() if key[:2] != "__"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise Damaged(path, "is cut off, or is not a safetensors file", COPY_AGAIN) from None
    return 8 + length + max(ends, default=0)
