"""An iterative sequence: it counts down from `x`, and yields to the scheduler after each step."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec


def steps_of(inputs: Tensors) -> list[Tensors]:
    """The reference: a response for each step."""
    return [{"y": np.array([left], dtype=np.int32)} for left in range(inputs["x"][0], 0, -1)]


COUNTDOWN = Model(
    name="countdown",
    purpose="Exposes a request that is lost when the model hands it back to the scheduler.",
    inputs=(TensorSpec("x", "INT32", (1,)),),
    outputs=(TensorSpec("y", "INT32", (1,)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    decoupled=True,
    native_config={"triton": "sequence_batching { iterative_sequence: true }"},
    sample={"x": np.array([3], dtype=np.int32)},
)
