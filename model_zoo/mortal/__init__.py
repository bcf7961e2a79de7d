"""Returns its input, unless that is negative: then its process ends, as after a segfault."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec

MORTAL = Model(
    name="mortal",
    purpose="Exposes health that ignores a dead worker, and a server that cannot recover from one.",
    inputs=(TensorSpec("x", "INT32", (-1,)),),
    outputs=(TensorSpec("y", "INT32", (-1,)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    sample={"x": np.array([1, 2, 3], dtype=np.int32)},
    reference=lambda inputs: {"y": inputs["x"]},
)


def fatal_inputs() -> Tensors:
    """As large as an image. With a few bytes, a crash of the restart would come only by chance."""
    return {"x": np.full(2**20, -1, dtype=np.int32)}
