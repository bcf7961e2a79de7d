"""The largest request as JSON, which is several times as long and may meet a limit of its own."""

from __future__ import annotations

import json
from dataclasses import dataclass

from pytest_servecheck.core.tensors import Array, Tensors

# Past the 64 MiB that servers tend to allow. Writing and reading more would take many seconds.
_ENOUGH_BYTES = 80 * 2**20
# One row is sent whole, up to this.
MOST_BYTES = 2**28
_VALUES_SAMPLED = 1000


@dataclass(frozen=True)
class JsonRequest:
    inputs: Tensors
    # About as many as its text has.
    size: int
    # How many rows of the batch it keeps, if not all.
    rows: int | None = None


def json_request(inputs: Tensors, rows: int) -> JsonRequest:
    """As many of the batch's `rows` as are enough. 0 stands for a model with no batch axis."""
    size = json_size(inputs)
    kept = max(rows * _ENOUGH_BYTES // max(size, 1), 1)
    if kept >= rows:
        return JsonRequest(inputs, size)
    cut = {name: array[:kept] for name, array in inputs.items()}
    return JsonRequest(cut, size * kept // rows, kept)


def json_size(tensors: Tensors) -> int:
    return sum(map(_size, tensors.values()))


def _size(array: Array) -> int:
    values = array.ravel()[:: max(array.size // _VALUES_SAMPLED, 1)].tolist()
    text = json.dumps([each.decode() if isinstance(each, bytes) else each for each in values])
    return len(text) * array.size // max(len(values), 1)
