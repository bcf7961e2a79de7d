"""Three inputs and three outputs, of three datatypes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats, pattern

MODEL = Model(
    name="several",
    purpose="Exposes inputs or outputs that a backend matches by place when it should by name.",
    # Not in the order of the alphabet, which TensorFlow sorts by.
    inputs=(
        TensorSpec("minuend", "FP32", (3,)),
        TensorSpec("deducted", "FP32", (3,)),
        TensorSpec("count", "INT64", (1,)),
    ),
    outputs=(
        TensorSpec("difference", "FP32", (3,)),
        TensorSpec("above", "BOOL", (3,)),
        TensorSpec("doubled", "INT64", (1,)),
    ),
    max_batch=8,
    sample={
        "minuend": pattern(2, 3, salt=13),
        "deducted": pattern(2, 3, salt=14),
        # A float64 cannot hold the second.
        "count": np.array([[3], [2**53 + 1]], dtype=np.int64),
    },
    reference=lambda inputs: {
        "difference": inputs["minuend"] - inputs["deducted"],
        "above": inputs["minuend"] > inputs["deducted"],
        "doubled": inputs["count"] * 2,
    },
)
SEVERAL = in_formats(MODEL, Path(__file__).parent)
