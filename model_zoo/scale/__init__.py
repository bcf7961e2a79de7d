"""Multiplies by a factor from a file and one from its config: an answer shows what is loaded."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec


def scale(*, in_file: int = 2, in_config: int = 1) -> Model:
    return Model(
        name="scale",
        purpose="Exposes a reload that keeps the old files or config, or that drops requests.",
        inputs=(TensorSpec("x", "INT32", (3,)),),
        outputs=(TensorSpec("y", "INT32", (3,)),),
        files={
            "model.py": Path(__file__).with_name("triton_model.py"),
            "factor.txt": str(in_file).encode(),
        },
        parameters={"factor": str(in_config)},
        sample={"x": np.array([1, 2, 3], dtype=np.int32)},
        reference=lambda inputs: {"y": inputs["x"] * np.int32(in_file * in_config)},
    )
