"""Tells the server its own tensors and batch size, so it needs no config."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec

SELF_DESCRIBED = Model(
    name="self_described",
    purpose="Exposes an auto-completed config that differs from what the model declared.",
    inputs=(TensorSpec("x", "INT64", (-1, 2)),),
    outputs=(TensorSpec("sums", "INT64", (-1,)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    max_batch=6,
    sample={"x": np.arange(1, 13, dtype=np.int64).reshape(2, 3, 2)},
    reference=lambda inputs: {"sums": inputs["x"].sum(axis=2)},
)
