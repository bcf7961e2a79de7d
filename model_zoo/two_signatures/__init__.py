"""Returns its bytes under a name that asks for Base64. A second signature gives their lengths."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec, as_tensor
from pytest_servecheck.model_zoo.formats import in_formats

OTHER_SIGNATURE = "measure"


def answer_of_other_signature(inputs: Tensors) -> Tensors:
    return {"length": np.array([len(item) for item in inputs["data"]], dtype=np.int32)}


MODEL = Model(
    name="two_signatures",
    purpose="Exposes garbled binary strings, and a signature's name that is ignored.",
    inputs=(TensorSpec("data", "BYTES", ()),),
    outputs=(TensorSpec("data_bytes", "BYTES", ()),),
    max_batch=8,
    sample={"data": as_tensor([bytes(range(256)), b"text", b"", b"\xff\xfe"])},
    reference=lambda inputs: {"data_bytes": inputs["data"]},
)
TWO_SIGNATURES = in_formats(MODEL, Path(__file__).parent, "tensorflow")["tensorflow"]
