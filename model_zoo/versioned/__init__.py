"""Multiplies by its own version number, so an answer shows which version gave it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec


def answer_of_version(version: int, inputs: Tensors) -> Tensors:
    return {"y": inputs["x"] * np.int32(version)}


VERSIONED = Model(
    name="versioned",
    purpose="Exposes a request that reaches another version than the one named or reported.",
    inputs=(TensorSpec("x", "INT32", (3,)),),
    outputs=(TensorSpec("y", "INT32", (3,)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    # As text, "10" would sort before "2".
    versions=(2, 10),
    native_config={
        "triton": "version_policy { all {} }",
        "mlserver": "",
        "tfserving": "model_version_policy { all {} }",
    },
    sample={"x": np.array([1, 2, 3], dtype=np.int32)},
    reference=lambda inputs: answer_of_version(10, inputs),
)
