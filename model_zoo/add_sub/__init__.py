"""Two inputs and two outputs of one type and shape, which only their names tell apart."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec

ADD_SUB = Model(
    name="add_sub",
    purpose="Exposes swapped inputs or outputs, a dropped output, and a lost batch axis.",
    inputs=(TensorSpec("a", "INT32", (4,)), TensorSpec("b", "INT32", (4,))),
    outputs=(TensorSpec("sum", "INT32", (4,)), TensorSpec("difference", "INT32", (4,))),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    max_batch=8,
    sample={
        "a": np.array([[10, 20, 30, 40], [50, 60, 70, 80]], dtype=np.int32),
        "b": np.array([[1, 2, 3, 4], [5, 6, 7, 8]], dtype=np.int32),
    },
    reference=lambda inputs: {
        "sum": inputs["a"] + inputs["b"],
        "difference": inputs["a"] - inputs["b"],
    },
)
