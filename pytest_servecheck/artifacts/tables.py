"""The table that a model of XGBoost, LightGBM, CatBoost or scikit-learn takes, from its file."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from pytest_servecheck.artifacts.boosters import booster_table
from pytest_servecheck.artifacts.columns import Table, numeric_table
from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.estimators import MAX_BYTES, features_in, unpacked
from pytest_servecheck.artifacts.files import opened
from pytest_servecheck.artifacts.pickle_outline import outline
from pytest_servecheck.artifacts.sklearn_table import sklearn_table


def read_table(path: Path) -> Table:
    """By the file's content, whatever its name. Empty for any other file, and for a damaged one."""
    with suppress(ReadError):
        return _of_pickle(unpacked(path))
    with suppress(ReadError), opened(path) as file:
        return booster_table(file.read(MAX_BYTES))
    return Table()


def _of_pickle(data: bytes) -> Table:
    with suppress(ValueError):
        if (table := sklearn_table(outline(data))).columns:
            return table
    # It is too large to follow, or holds its estimator in an object of its own.
    return numeric_table(count) if (count := features_in(data)) else booster_table(data)
