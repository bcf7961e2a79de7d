"""Values converted to a model's datatype."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from pytest_servecheck.core.tensors import DTYPES, FLOATS, Array, as_tensor, bytes_tensor
from pytest_servecheck.core.text import shorten


def is_base64(item: object) -> bool:
    """How TensorFlow Serving's JSON holds one element of bytes."""
    return isinstance(item, dict) and item.keys() == {"b64"}


def cast(values: Any, datatype: str) -> Array:
    """Raises ValueError where a value would change, other than by a float's rounding."""
    if not isinstance(values, np.ndarray):
        values = np.array(values, dtype=object)
    if datatype == "BYTES":
        if values.dtype.kind not in "OSU":
            raise ValueError("it holds numbers, not text")
        return bytes_tensor([_text(item) for item in values.flat]).reshape(values.shape)
    if values.dtype == DTYPES[datatype]:
        return np.asarray(values)
    if values.dtype.kind in "OSU":
        for item in (item for item in values.flat if not isinstance(item, int | float)):
            shown = shorten(repr(item), 40)
            raise ValueError(
                "its rows differ in length" if isinstance(item, list) else f"{shown} is no number"
            )
    elif values.dtype == DTYPES["BF16"]:
        values = values.astype(np.float32)
    elif values.dtype.kind not in "biuf":
        raise ValueError(f"{values.dtype} is no {datatype}")
    with np.errstate(all="ignore"):
        try:
            source = values.astype(np.float64) if datatype in FLOATS else values
            result: Array = source.astype(DTYPES[datatype])
        except OverflowError:
            raise ValueError(f"a value is out of the range of {datatype}") from None
        changed = np.isinf(result) & ~np.isinf(source) if datatype in FLOATS else result != values
    if changed.any():
        raise ValueError(f"{values[changed].tolist()[0]!r} is no {datatype}")
    return result


def _text(item: Any) -> bytes:
    if is_base64(item):
        return base64.b64decode(item["b64"], validate=True)
    if isinstance(item, list):
        raise ValueError("its rows differ in length")
    if not isinstance(item, str | bytes):
        raise ValueError(f"{shorten(repr(item), 40)} is no text")
    return bytes(as_tensor([item])[0])
