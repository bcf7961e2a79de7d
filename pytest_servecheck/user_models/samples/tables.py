"""CSV and TSV: a row is a request, unless the model takes the whole table as one tensor."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pytest_servecheck.core.tensors import Array, TensorSpec
from pytest_servecheck.user_models.samples.cells import Row, Rows
from pytest_servecheck.user_models.samples.columns import (
    assign_columns,
    has_index,
    no_header_for_text,
    refuse_unmarked_index,
    split_header,
)
from pytest_servecheck.user_models.samples.numerals import Numerals, is_number
from pytest_servecheck.user_models.samples.wanted import Part, Unusable, Wanted, require_small
from pytest_servecheck.user_models.signature import fits

# For a table that is one tensor. Each cell becomes an object, many times its size in the file.
MAX_TABLE_BYTES = 2**24
# These show the header, and what each column is.
_FIRST_ROWS = 1000


def read_table(file: Path, wanted: Wanted) -> Iterator[Part]:
    texts = [name.casefold() for name, spec in wanted.specs.items() if spec.datatype == "BYTES"]
    table = Rows(file, texts)
    if not (head := list(islice(table, _FIRST_ROWS))):
        return
    header, first = split_header(head, [*wanted.specs, *wanted.opposite])
    if not first:
        if wanted.takes_bytes and not {*texts} & {cell.casefold() for cell in header}:
            raise no_header_for_text(wanted.require_lone())
        raise Unusable("it has a header and no values", "Add a row, with numbers as digits.")
    above = len(head) - len(first)
    if not wanted.specs:
        specs = _shown_specs(header, first, wanted)
        wanted = replace(wanted, specs=specs, each_row=table.count > _FIRST_ROWS)
    columns = _columns(header, first, islice(table, above, None), wanted)
    specs = {name: wanted.specs[name] for name in columns}

    def cells() -> Iterator[tuple[int, dict[str, list[str]]]]:
        for row in islice(table, above, None):
            yield row.line, {name: _cells_of(row, columns[name], specs[name]) for name in specs}

    numerals = Numerals(_numeric(cells(), specs), table.separator)
    rows: Iterable[tuple[int, dict[str, Array]]] = (
        (line, {name: _values(own[name], specs[name], line, numerals) for name in specs})
        for line, own in cells()
    )
    count = table.count - above
    # A cell that holds a list is a whole row of its tensor.
    has_lists = any(_is_list(_cells_of(first[0], columns[n], specs[n])) for n in specs)
    widths = {name: 2 if has_lists else len(columns[name]) for name in specs}
    if all(_has_room(specs[name], count, widths[name], wanted) for name in specs):
        _require_small_tensor(file)
        rows = list(rows)
        whole = {n: _as_one_tensor([own[n] for _, own in rows], specs[n], wanted) for n in specs}
        if all(array is not None for array in whole.values()):
            yield Part(whole)
            return
    for line, own in rows:
        place = f"line {line}"
        yield Part({name: as_row(own[name], specs[name], place) for name in specs}, place)


def _require_small_tensor(file: Path) -> None:
    try:
        require_small(file.stat().st_size, MAX_TABLE_BYTES, "as one tensor, it")
    except Unusable as fault:
        fault.fix = "Give it as .npy or, if each row is a request, set each-row = true."
        raise


def _shown_specs(header: list[str], rows: Sequence[Row], wanted: Wanted) -> dict[str, TensorSpec]:
    """One matrix of numbers or, for a data frame, an input for each column."""
    is_text = {
        name: not all(is_number(cell) for row in rows for cell in row.cells[n : n + 1] if cell)
        for n, name in enumerate(header)
        if n or not has_index(header, ())
    }
    is_frame = bool(header) and wanted.parameters.get("content_type") == "pd"
    if wanted.only or not (is_frame or any(is_text.values())):
        name = wanted.require_lone()
        return {name: TensorSpec(name, "FP64", (-1, -1))}
    if all(is_text.values()) and not is_frame:
        raise Unusable("its first row may be a header or text to send", "Give it as JSON.")
    return {name: TensorSpec(name, "BYTES" if is_text[name] else "FP64", (-1,)) for name in is_text}


def _columns(
    header: list[str], first: Sequence[Row], rows: Iterable[Row], wanted: Wanted
) -> dict[str, list[int]]:
    if header:
        for row in (row for row in rows if any(map(str.strip, row.cells[len(header) :]))):
            raise Unusable(
                f"line {row.line} has {len(row.cells)} cells, and the header has {len(header)}",
                "Give each column a header, and put a cell that has a separator in quotes.",
            )
        return assign_columns(header, wanted)
    name = wanted.require_lone()
    if wanted.takes_bytes:
        raise no_header_for_text(name)
    if wanted.specs[name].shape[-1:] == (-1,):
        refuse_unmarked_index(first)
        return {name: list(range(max(len(row.cells) for row in rows)))}
    [(width, _)] = Counter(len(row.cells) for row in first).most_common(1)
    for row in (row for row in rows if any(map(str.strip, row.cells[width:]))):
        fix = "Give each row the same number of values."
        raise Unusable(f"line {row.line} has {len(row.cells)} cells, and most have {width}", fix)
    return {name: list(range(width))}


def _has_room(spec: TensorSpec, rows: int, columns: int, wanted: Wanted) -> bool:
    """False if one tensor cannot hold that many rows, or is not meant to."""
    axes = [size for size in spec.shape if size != 1]
    if wanted.each_row or rows == 1:
        return not wanted.each_row
    is_list = wanted.side == "outputs" or spec.datatype == "BYTES"
    if is_list and wanted.has_batch_axis and spec.shape == (-1,):
        return False
    return bool(axes) and axes[0] in (-1, rows) and (len(axes) > 1 or columns == 1)


def _cells_of(row: Row, positions: Sequence[int], spec: TensorSpec) -> list[str]:
    cells = [row.cells[n] if n < len(row.cells) else "" for n in positions]
    # A spreadsheet fills a short row with empty cells. Only a length that may vary ends there.
    while len(cells) > 1 and spec.shape[-1:] == (-1,) and not cells[-1].strip():
        cells.pop()
    return cells


def _numeric(
    rows: Iterable[tuple[int, Mapping[str, list[str]]]], specs: Mapping[str, TensorSpec]
) -> Iterator[tuple[int, str]]:
    """Each cell that is to be one number, with its line."""
    names = [name for name, spec in specs.items() if spec.datatype != "BYTES"]
    for line, cells in rows if names else ():
        yield from ((line, c) for name in names if not _is_list(cells[name]) for c in cells[name])


def _values(cells: list[str], spec: TensorSpec, line: int, numerals: Numerals) -> Array:
    if spec.datatype == "BYTES":
        return np.array(cells, dtype=object)
    is_list = _is_list(cells)
    numbers = _list_in(cells[0], line) if is_list else [numerals.read(line, c) for c in cells]
    return np.array(numbers, dtype=object)


def _is_list(cells: Sequence[str]) -> bool:
    """pandas writes a column of lists so."""
    return len(cells) == 1 and cells[0].lstrip().startswith("[")


def _list_in(cell: str, line: int) -> Any:
    try:
        return json.loads(cell)
    except ValueError:
        fix = "Write it as [1, 2, 3], or give each value a column."
        raise Unusable(f"the list in line {line} is not JSON", fix) from None


def _as_one_tensor(rows: Sequence[Array], spec: TensorSpec, wanted: Wanted) -> Array | None:
    """None unless the rows together are what the model takes in one request."""
    if any(row.shape != rows[0].shape for row in rows) or rows[0].ndim > 1:
        return None
    table, axes = np.stack(rows), [size for size in spec.shape if size != 1]
    if fits(table.shape, spec.shape):
        return table
    is_column = len(rows) > 1 and table.shape[1] == 1
    if is_column and wanted.has_batch_axis and axes == [-1]:
        if wanted.side == "outputs" or spec.datatype == "BYTES":
            return None
        raise Unusable(
            f"its one column may be {len(rows)} requests, or {len(rows)} values of {spec.name}",
            "Write the values of one request in one row, or set each-row = true.",
        )
    sizes = table.shape[:1] if is_column else table.shape
    if not fits(sizes, tuple(axes)):
        return None
    filling = iter(sizes)
    return table.reshape([1 if size == 1 else next(filling) for size in spec.shape])


def as_row(values: Array, spec: TensorSpec, place: str) -> Array:
    if values.ndim > 1:
        return values
    shape = [abs(size) for size in spec.shape]
    if spec.shape[-1:] == (-1,) and math.prod(shape) == 1:
        shape[-1] = values.size
    if values.size != math.prod(shape):
        raise Unusable(
            f"{place} has {values.size} values for {spec.name}, which has the shape "
            f"{list(spec.shape)}",
            "Give each value a column, and remove any other, such as a label. An empty first "
            "cell in the header marks an index.",
        )
    return values.reshape(shape)
