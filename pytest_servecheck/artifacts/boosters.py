"""The columns of a model of XGBoost, LightGBM or CatBoost, from its own file or a pickle of it."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pytest_servecheck.artifacts.columns import MAX_COLUMNS, Column, Table, numeric_table

# Source: doc/tutorials/saving_model.rst in dmlc/xgboost. UBJSON puts a length before each string.
_XGBOOST_COUNT = re.compile(rb'num_feature(?:"\s*:\s*"|SL\0{7}.)(\d{1,9})', re.DOTALL)
_XGBOOST_NAMES = re.compile(rb'feature_names(?:"\s*:\s*(\[)|\[#L(.{8}))', re.DOTALL)
# Before JSON: LearnerModelParamLegacy of src/learner.cc, and then the name of the objective.
_XGBOOST_BINARY = re.compile(rb"(?:binf)?.{4}(.{4}).{128}[^\0]\0{7}[a-z]+:[a-z]", re.DOTALL)
_LIGHTGBM_COUNT = re.compile(rb"\nmax_feature_idx=(\d{1,9})\r?\n")
_LIGHTGBM_NAMES = re.compile(rb"\nfeature_names=([^\r\n]*)")
_CATBOOST = b"CBM1"
# Source: catboost/libs/model/flatbuffers/ in catboost/catboost. For each list of features: its
# field in TModelTrees, the fields of a feature's place and name, and whether it takes text.
_CATBOOST_FIELDS = ((5, 2, 4, False), (4, 1, 2, True), (12, 1, 2, True))
_CATBOOST_KEYS = {"float_features": False, "categorical_features": True, "text_features": True}


def booster_table(data: bytes) -> Table:
    """Empty if the bytes are of none of them."""
    for read in (_catboost, _catboost_json, _lightgbm, _xgboost):
        with suppress(ValueError, LookupError, TypeError, RecursionError, struct.error):
            if (table := read(data)).columns:
                return table
    return Table()


def _xgboost(data: bytes) -> Table:
    if binary := _XGBOOST_BINARY.match(data):
        return numeric_table(int.from_bytes(binary[1], "little"))
    count, names = _XGBOOST_COUNT.search(data), _XGBOOST_NAMES.search(data)
    if count is None:
        return Table()
    if names is None:
        return numeric_table(int(count[1]))
    if names[1]:
        return numeric_table(int(count[1]), _json_at(data, names.start(1)))
    listed = min(int.from_bytes(names[2], "big"), MAX_COLUMNS)
    return numeric_table(int(count[1]), list(_ubjson_strings(data, names.end(), listed)))


def _ubjson_strings(data: bytes, at: int, count: int) -> Iterator[str]:
    for _ in range(count):
        marks, length = struct.unpack_from(">2sQ", data, at)
        if marks != b"SL" or length > len(data):
            return
        yield data[at + 10 : at + 10 + length].decode()
        at += 10 + length


def _lightgbm(data: bytes) -> Table:
    last, names = _LIGHTGBM_COUNT.search(data), _LIGHTGBM_NAMES.search(data)
    if last is None or names is None:
        return Table()
    return numeric_table(int(last[1]) + 1, names[1].decode(errors="replace").split(" "))


def _catboost(data: bytes) -> Table:
    if (start := data.find(_CATBOOST)) < 0:
        return Table()
    # The mark and a size come before the flatbuffer.
    trees = _pointee(data, _field(data, _pointee(data, start + 8), 1))
    return _placed(
        (_number(data, _field(data, each, place)), _string(data, _field(data, each, name)), is_text)
        for features, place, name, is_text in _CATBOOST_FIELDS
        for each in _tables(data, _field(data, trees, features))
    )


def _catboost_json(data: bytes) -> Table:
    if not (found := re.search(rb'"features_info"\s*:\s*(\{)', data)):
        return Table()
    features = _json_at(data, found.start(1))
    return _placed(
        (each["flat_feature_index"], str(dict(each).get("feature_id", "")), is_text)
        for key, is_text in _CATBOOST_KEYS.items()
        for each in features.get(key, ())
    )


def _placed(features: Iterable[tuple[int, str, bool]]) -> Table:
    columns = {place: Column(name or str(place), is_text) for place, name, is_text in features}
    return Table(tuple(columns[place] for place in range(len(columns))))


def _json_at(data: bytes, start: int) -> Any:
    return json.JSONDecoder().raw_decode(data[start:].decode(errors="replace"))[0]


def _number(data: bytes, at: int) -> int:
    """At 0 lies a field that the flatbuffer leaves out."""
    return int(struct.unpack_from("<i", data, at)[0]) if at else 0


def _pointee(data: bytes, at: int) -> int:
    return at + _number(data, at)


def _field(data: bytes, table: int, index: int) -> int:
    layout = table - _number(data, table)
    size, place = struct.unpack_from("<H", data, layout)[0], 4 + 2 * index
    offset = struct.unpack_from("<H", data, layout + place)[0] if place < size else 0
    return table + offset if offset else 0


def _tables(data: bytes, at: int) -> Iterator[int]:
    start = _pointee(data, at)
    count = min(_number(data, start), MAX_COLUMNS)
    return (_pointee(data, start + 4 + 4 * n) for n in range(count))


def _string(data: bytes, at: int) -> str:
    start = _pointee(data, at)
    return data[start + 4 : start + 4 + min(_number(data, start), 1024)].decode(errors="replace")
