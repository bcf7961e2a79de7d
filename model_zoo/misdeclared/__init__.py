"""Returns what its config declares, or on request something else."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec


def output_order(shape: tuple[int, ...], *, as_integers: bool = False) -> Tensors:
    return {"shape": np.array(shape, np.int32), "as_integers": np.array([as_integers])}


def _reference(inputs: Tensors) -> Tensors:
    values = np.arange(1, inputs["shape"].prod() + 1).reshape(inputs["shape"])
    return {"y": values.astype(np.int64 if inputs["as_integers"][0] else np.float32)}


MISDECLARED = Model(
    name="misdeclared",
    purpose="Exposes an output that reaches the client although it is not as declared.",
    inputs=(TensorSpec("shape", "INT32", (-1,)), TensorSpec("as_integers", "BOOL", (1,))),
    outputs=(TensorSpec("y", "FP32", (2, 3)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    sample=output_order((2, 3)),
    reference=_reference,
)
