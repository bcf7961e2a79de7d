"""Returns its input, so any change to a value is the server's."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import DTYPES, Array, TensorSpec, as_tensor

_FOLDER = Path(__file__).parent


@cache
def identity(datatype: str) -> Model:
    """`x` to `y`, a matrix of any size."""
    return Model(
        name=f"identity_{datatype.lower()}",
        purpose=f"Exposes {datatype} values that are rounded, wrapped, reordered or cut off.",
        inputs=(TensorSpec("x", datatype, (-1, -1)),),
        outputs=(TensorSpec("y", datatype, (-1, -1)),),
        files={"model.py": _FOLDER / "triton_model.py"},
        sample={"x": _sample(datatype)},
        reference=lambda inputs: {"y": inputs["x"]},
    )


def _sample(datatype: str) -> Array:
    """Not square and not symmetric, so that a transposition shows."""
    if datatype == "BYTES":
        return as_tensor([["a", "bb", "ccc"], ["dddd", "e", "ff"]])
    if datatype == "BOOL":
        return np.array([[True, True, False], [True, False, False]])
    return np.array([[1, 2, 3], [4, 5, 6]], dtype=DTYPES[datatype])
