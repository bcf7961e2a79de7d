"""Doubles one row. Its graph was exported for a batch of 1, as a traced model's often is."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats

MODEL = Model(
    name="single_row",
    purpose="Exposes a server that merges requests for a model that has room for one only.",
    inputs=(TensorSpec("x", "INT32", (1, 4)),),
    outputs=(TensorSpec("y", "INT32", (1, 4)),),
    sample={"x": np.array([[1, 2, 3, 4]], dtype=np.int32)},
    reference=lambda inputs: {"y": inputs["x"] * 2},
)
SINGLE_ROW = in_formats(MODEL, Path(__file__).parent, "tensorflow")["tensorflow"]
