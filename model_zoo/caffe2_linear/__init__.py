"""A cast and one linear layer. Caffe2 in torch 1.8.1 wrote its files, for this project."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec

_WEIGHTS = np.arange(8, dtype=np.float32).reshape(2, 4)

CAFFE2_LINEAR = Model(
    name="netdef_linear",
    purpose="Exposes a model of a removed backend that is READY, or refused with no word of why.",
    inputs=(TensorSpec("data", "UINT8", (4,)),),
    outputs=(TensorSpec("scores", "FP32", (2,)),),
    files={name: Path(__file__).with_name(name) for name in ("model.netdef", "init_model.netdef")},
    runtime="caffe2",
    max_batch=8,
    sample={"data": np.array([[1, 1, 1, 1], [200, 3, 0, 7]], dtype=np.uint8)},
    reference=lambda inputs: {"scores": inputs["data"].astype(np.float32) @ _WEIGHTS.T},
)
