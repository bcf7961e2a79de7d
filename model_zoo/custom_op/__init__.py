"""Computes 2x + 1 with an op that no framework has. The C files here are its libraries."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats, pattern

FOLDER = Path(__file__).parent
OP = "servecheck_affine"

MODEL = Model(
    name="custom_op",
    purpose="Exposes an op library that is missing, ignored or built for another version.",
    inputs=(TensorSpec("x", "FP32", (4,)),),
    outputs=(TensorSpec("y", "FP32", (4,)),),
    max_batch=8,
    sample={"x": pattern(2, 4, salt=15)},
    reference=lambda inputs: {"y": inputs["x"] * 2 + 1},
)
CUSTOM_OP = {
    "python": replace(MODEL, files={"model.py": FOLDER / "triton_model.py"}),
    **in_formats(MODEL, FOLDER, "onnx", "torch"),
}
