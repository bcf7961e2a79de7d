"""The tensors of one JSON document: named lists, or a body of any server's protocol.

Sources: required_api.md of the Open Inference Protocol, api_rest.md of TensorFlow Serving, and
`get_predict_input` of KServe for its v1 protocol.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pytest_servecheck.core.tensors import DTYPES, Array, with_shape
from pytest_servecheck.harness.saved_tensors import is_saved, saved_tensors
from pytest_servecheck.user_models.samples.parameters import refuse_unsent
from pytest_servecheck.user_models.samples.values import cast, is_base64
from pytest_servecheck.user_models.samples.wanted import Unusable, Wanted
from pytest_servecheck.user_models.signature import fits

# By side: the key of the row form. The side's own name is that of the other forms.
_ROWS = {"inputs": "instances", "outputs": "predictions"}
_TENSOR_KEYS = {*_ROWS, *_ROWS.values()}
_BODY_KEYS = {*_TENSOR_KEYS, "id", "model_name", "model_version", "parameters", "signature_name"}


def is_body(document: Mapping[str, Any]) -> bool:
    return bool(document.keys() & _TENSOR_KEYS) or is_saved(document)


def named_values(document: Any, wanted: Wanted) -> Mapping[str, Any]:
    if not isinstance(document, dict) or is_base64(document):
        return {wanted.require_lone(): document}
    if is_saved(document):
        return saved_tensors(document)
    if "examples" in document.keys() - wanted.specs.keys() and wanted.specs:
        fix = "The checks call predict. Give its body, with 'instances' or 'inputs'."
        raise Unusable("it is a body for classify or regress", fix)
    keys = [key for key in (wanted.side, _ROWS[wanted.side]) if key in document]
    if not keys and is_body(document) and not document.keys() & wanted.specs.keys():
        raise Unusable(f"it has no {wanted.side!r} and no {_ROWS[wanted.side]!r}")
    if not keys or _is_by_name(document, keys[0], wanted):
        return document
    if len(keys) > 1:
        raise Unusable(f"it has both {keys[0]!r} and {keys[1]!r}", "Keep one.")
    if wanted.side == "inputs":
        for key in sorted(document.keys() - _BODY_KEYS):
            raise Unusable(f"its {key!r} would not be sent", "Remove it, or make it an input.")
        refuse_unsent(document, wanted)
    held = document[keys[0]]
    if keys[0] == wanted.side and _are_entries(held):
        return _from_entries(held, wanted)
    if keys[0] != wanted.side or _are_objects(held):
        return _from_rows(held, wanted)
    return held if _are_objects([held]) else {wanted.require_lone(): held}


def response_in(
    document: Any, values: Mapping[str, Any], answers: Wanted
) -> Mapping[str, Any] | None:
    """The response that a request's own document holds, beside the `values` of its inputs."""
    if not isinstance(document, dict):
        return None
    if named := values.keys() & answers.specs.keys() - set(answers.opposite):
        return {name: values[name] for name in named}
    if values is document:
        return None
    response = {key: document[key] for key in ("outputs", "predictions") if document.get(key)}
    # Entries with no data only ask for outputs.
    asked = response.get("outputs", ())
    if _are_objects(asked) and all("name" in each and "data" not in each for each in asked):
        return None
    return named_values(response, answers) if response else None


def _is_by_name(document: Mapping[str, Any], key: str, wanted: Wanted) -> bool:
    """Keras calls an input "inputs", so `{"inputs": [...]}` may be no body at all."""
    held = document[key]
    has_names = _are_objects([held]) or _are_objects(held)
    return key in wanted.specs and not has_names and document.keys() <= wanted.specs.keys()


def _are_objects(items: Any) -> bool:
    return (
        isinstance(items, list)
        and bool(items)
        and all(isinstance(each, dict) and not is_base64(each) for each in items)
    )


def _are_entries(items: Any) -> bool:
    return _are_objects(items) and any(
        "name" in each and each.keys() & {"shape", "datatype", "data"} for each in items
    )


def _from_entries(entries: list[dict[str, Any]], wanted: Wanted) -> dict[str, Array]:
    arrays = {}
    for entry in entries:
        if not {"name", "shape", "data"} <= entry.keys():
            raise Unusable(f"each of its {wanted.side} needs a name, a shape and data")
        name, stated = entry["name"], entry.get("datatype")
        if not isinstance(name, str):
            raise Unusable(f"one of its {wanted.side} has a name that is no text")
        if name in arrays:
            raise Unusable(f"{name!r} comes twice among its {wanted.side}")
        if (spec := wanted.specs.get(name)) and stated not in (None, spec.datatype):
            raise Unusable(f"its {name} is {stated}, and the model's is {spec.datatype}")
        shape = entry["shape"]
        if not (isinstance(shape, list) and all(map(_is_whole, shape))):
            raise Unusable(f"the shape of {name} is no list of whole numbers")
        flat = np.array(entry["data"], dtype=object).ravel()
        arrays[name] = with_shape(flat, [*map(int, shape)])
        if not wanted.specs and stated in list(DTYPES):
            arrays[name] = cast(arrays[name], stated)
    return arrays


def _is_whole(size: object) -> bool:
    return isinstance(size, int) or (isinstance(size, float) and size.is_integer())


def _from_rows(rows: Any, wanted: Wanted) -> dict[str, Array]:
    if not (isinstance(rows, list) and rows):
        raise Unusable(f"its {_ROWS[wanted.side]!r} is no list of rows")
    if not _are_objects(rows):
        columns = {wanted.require_lone(): rows}
    elif any(row.keys() != rows[0].keys() for row in rows):
        raise Unusable(f"its rows do not all name the same {wanted.side}")
    else:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
    return {name: _stacked(name, column, wanted) for name, column in columns.items()}


def _stacked(name: str, rows: list[Any], wanted: Wanted) -> Array:
    """Axis 0 counts the rows, so it must never be taken for an axis within one row."""
    array = np.array(rows, dtype=object)
    shape = wanted.full_shape(name) if name in wanted.specs else array.shape
    if array.ndim != len(shape) - 1 or any(isinstance(item, list) for item in array.flat):
        return array
    if shape[-1] == 1 and fits((*array.shape, 1), shape):
        return array[..., np.newaxis]
    raise Unusable(
        f"its rows give {name} the shape {list(array.shape)}, and the model has {list(shape)}",
        f"Each item of {_ROWS[wanted.side]!r} is one row, so put the values in one more list.",
    )
