"""Two dense layers with a ReLU between them."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats, pattern

WEIGHTS = {
    "w1": pattern(4, 8, salt=1),
    "b1": pattern(8, salt=2),
    "w2": pattern(8, 3, salt=3),
    "b2": pattern(3, salt=4),
}


def _answer(inputs: Tensors) -> Tensors:
    hidden = np.maximum(inputs["x"] @ WEIGHTS["w1"] + WEIGHTS["b1"], 0)
    return {"y": hidden @ WEIGHTS["w2"] + WEIGHTS["b2"]}


MODEL = Model(
    name="dense",
    purpose="Exposes a backend that cannot run at all, and weights that were not restored.",
    inputs=(TensorSpec("x", "FP32", (4,)),),
    outputs=(TensorSpec("y", "FP32", (3,)),),
    max_batch=8,
    sample={"x": pattern(3, 4, salt=5)},
    reference=_answer,
)
DENSE = in_formats(MODEL, Path(__file__).parent)
