"""What a user's model of a table takes, where neither it nor its server says."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.columns import Column, Table
from pytest_servecheck.artifacts.tables import read_table
from pytest_servecheck.core.signature import InputHint
from pytest_servecheck.core.tensors import LONE_INPUT, TensorSpec
from pytest_servecheck.servers.base import StoredModel

# The names of the files in which a model's own code may keep such a model.
_SUFFIXES = (
    *(".joblib", ".pkl", ".pickle", ".sav", ".gz", ".z", ".bz2", ".xz", ".lzma"),
    *(".bst", ".json", ".ubj", ".xgb", ".model", ".txt", ".lgb", ".cbm", ".bin"),
)
_MOST_FILES = 8


def table_among(files: Iterable[Path]) -> Table:
    """Empty if they disagree, as a scaler and the model behind it may."""
    likely = [each for each in files if each.name.endswith(_SUFFIXES)][:_MOST_FILES]
    tables = [each for each in map(read_table, likely) if each.columns]
    return tables[0] if len({len(each.columns) for each in tables}) == 1 else Table()


def taking(model: StoredModel, table: Table, *, by_name: bool = False) -> StoredModel:
    """With the inputs for this table: one matrix or list of texts, or else one for each column."""
    columns = table.columns
    has_text = any(each.is_text for each in columns)
    if (by_name or table.needs_names or has_text) and all(each.name for each in columns):
        inputs = tuple(_spec(each.name, each) for each in columns)
        hints = {each.name: _hint(each) for each in columns}
        parameters = {"content_type": "pd"} if columns else {}
        return replace(model, inputs=inputs, hints=hints, parameters=parameters)
    if has_text and len(columns) == 1:
        inputs, hints = (_spec(LONE_INPUT, columns[0]),), {LONE_INPUT: _hint(columns[0])}
        return replace(model, inputs=inputs, hints=hints, parameters={"content_type": "str"})
    if has_text or not columns:
        return model
    choices = tuple(each.choices for each in columns)
    return replace(
        model,
        inputs=(TensorSpec(LONE_INPUT, "FP64", (-1, len(columns))),),
        hints={LONE_INPUT: InputHint(choices=choices if any(choices) else ())},
    )


def _spec(name: str, column: Column) -> TensorSpec:
    return TensorSpec(name, "BYTES" if column.is_text else "FP64", (-1,))


def _hint(column: Column) -> InputHint:
    content_type = "str" if column.is_text else ""
    return InputHint(axes=("rows",), choices=(column.choices,), content_type=content_type)
