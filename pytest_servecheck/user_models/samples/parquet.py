"""Parquet: a row is a request. Its columns go to tensors as those of a table do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pytest_servecheck.core.tensors import Array
from pytest_servecheck.user_models.samples.columns import assign_columns
from pytest_servecheck.user_models.samples.json_files import part_of
from pytest_servecheck.user_models.samples.tables import as_row
from pytest_servecheck.user_models.samples.wanted import Part, Unusable, Wanted, located

_ROWS_AT_ONCE, _BUFFER_BYTES = 64, 2**20


def read_parquet(file: Path, wanted: Wanted) -> Iterator[Part]:
    try:
        import pyarrow.parquet
    except ImportError:
        fix = "Run `pip install 'pytest-servecheck[parquet]'`."
        raise Unusable("Parquet is read with pyarrow, which is not installed", fix) from None
    with pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as table:
        schema, tensors = table.schema_arrow, (*wanted.specs, *wanted.opposite)
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        header = [name for name in schema.names if name not in index or name in tensors]
        batches = table.iter_batches(_ROWS_AT_ONCE, columns=header, use_threads=False)
        is_log = "request" in header and "request" not in tensors
        columns = assign_columns(header, wanted) if wanted.specs and not is_log else {}
        for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), start=1):
            place = f"row {number}"
            if is_log:
                yield part_of(row, place, wanted)
                continue
            with located(place):
                values = {
                    name: _cells(row, [header[n] for n in own]) for name, own in columns.items()
                }
                shown = {} if wanted.specs else _as_shown(row, wanted)
            shaped = {name: as_row(own, wanted.specs[name], place) for name, own in values.items()}
            yield Part(shaped or shown, place)


def _cells(row: Mapping[str, Any], names: Sequence[str]) -> Array:
    for name in (name for name in names if row[name] is None):
        raise Unusable(f"{name!r} is null", "Fill it, or write NaN if the model takes that.")
    cells = [float(row[name]) if isinstance(row[name], Decimal) else row[name] for name in names]
    return np.array(cells[0] if len(cells) == 1 and isinstance(cells[0], list) else cells, object)


def _as_shown(row: Mapping[str, Any], wanted: Wanted) -> dict[str, Array]:
    """For a model that declares no inputs: one matrix of numbers, or an input for each column."""
    are_numbers = not any(isinstance(cell, str | bytes | list) for cell in row.values())
    if wanted.only or (are_numbers and wanted.parameters.get("content_type") != "pd"):
        return {wanted.require_lone(): _cells(row, list(row))[np.newaxis]}
    cells = {name: _cells(row, [name]) for name in row}
    return {
        name: own[np.newaxis] if isinstance(row[name], list) else own for name, own in cells.items()
    }
