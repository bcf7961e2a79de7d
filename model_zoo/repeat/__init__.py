"""A decoupled model: it sends each value of `x` as a response of its own."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec


def responses_to(inputs: Tensors) -> list[Tensors]:
    """The reference. At a negative value the model sends an error, and nothing after it."""
    x = inputs["x"]
    negative = np.flatnonzero(x < 0)
    return [{"y": value} for value in x[: min(negative, default=x.size)].reshape(-1, 1)]


REPEAT = Model(
    name="repeat",
    purpose="Exposes responses on a stream that are lost, reordered or given to another request.",
    inputs=(TensorSpec("x", "INT32", (-1,)),),
    outputs=(TensorSpec("y", "INT32", (1,)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    decoupled=True,
    sample={"x": np.array([11, 22, 33], dtype=np.int32)},
)
