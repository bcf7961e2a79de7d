"""The columns of the table that a model was fitted on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

MAX_COLUMNS = 2**20


@dataclass(frozen=True)
class Column:
    # Empty where the model was fitted on a bare matrix, or on a list of texts.
    name: str = ""
    is_text: bool = False
    # Values that the model knows, where it may refuse or ignore any other.
    choices: tuple[str | float, ...] = ()


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...] = ()
    # It picks its columns by name, so a matrix will not do.
    needs_names: bool = False


def numeric_table(count: int, names: Sequence[object] = ()) -> Table:
    if not 0 < count <= MAX_COLUMNS:
        return Table()
    if len(names) != count or not all(isinstance(each, str) for each in names):
        return Table((Column(),) * count)
    return Table(tuple(Column(str(each)) for each in names))
