"""Answers with every value that it was sent before, so its first answer shows its warm-up."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec

_SAMPLES = {"first": [11, 12], "second": [21, 22]}
_WARM_UP = """model_warmup {{
  name: "{0}" batch_size: 1
  inputs {{ key: "x" value {{ data_type: TYPE_INT32 dims: [2] input_data_file: "{0}" }} }}
}}
"""

WARMED = Model(
    name="warmed",
    purpose="Exposes a warm-up that is skipped, or runs on other data than the config names.",
    inputs=(TensorSpec("x", "INT32", (2,)),),
    outputs=(TensorSpec("earlier", "INT32", (-1,)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    native_config={"triton": "".join(map(_WARM_UP.format, _SAMPLES))},
    overrides={
        f"warmup/{name}": np.array(values, "<i4").tobytes() for name, values in _SAMPLES.items()
    },
    sample={"x": np.array([1, 2], dtype=np.int32)},
    # Right for the first request only.
    reference=lambda _: {"earlier": np.array([*_SAMPLES.values()], np.int32).ravel()},
)
