"""One linear layer. Its files were written for this project with paddlepaddle 2.6.2."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.model_zoo.formats import pattern

_OUTPUT = "save_infer_model/scale_0.tmp_0"
_WEIGHTS = np.arange(8, dtype=np.float32).reshape(4, 2)

PADDLE_LINEAR = Model(
    name="paddle_linear",
    purpose="Exposes a Paddle backend that cannot run a Paddle 2 program or read its weights.",
    inputs=(TensorSpec("x", "FP32", (4,)),),
    outputs=(TensorSpec(_OUTPUT, "FP32", (2,)),),
    files={name: Path(__file__).with_name(name) for name in ("model.pdmodel", "model.pdiparams")},
    runtime="paddle",
    max_batch=8,
    sample={"x": pattern(3, 4, salt=16)},
    reference=lambda inputs: {_OUTPUT: inputs["x"] @ _WEIGHTS + 1},
)
