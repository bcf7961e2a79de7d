"""One convolution over an image that is not square, channels first."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats, pattern

# Output channel, input channel, height, width.
KERNEL = pattern(3, 2, 3, 2, salt=6)


def _answer(inputs: Tensors) -> Tensors:
    windows = np.lib.stride_tricks.sliding_window_view(inputs["image"], KERNEL.shape[2:], (2, 3))
    return {"features": np.einsum("nchwij,ocij->nohw", windows, KERNEL)}


MODEL = Model(
    name="convolution",
    purpose="Exposes swapped axes or channels, and a missing convolution library.",
    inputs=(TensorSpec("image", "FP32", (2, 6, 7)),),
    outputs=(TensorSpec("features", "FP32", (3, 4, 6)),),
    max_batch=8,
    sample={"image": pattern(2, 2, 6, 7, salt=7)},
    reference=_answer,
)
CONVOLUTION = in_formats(MODEL, Path(__file__).parent)
