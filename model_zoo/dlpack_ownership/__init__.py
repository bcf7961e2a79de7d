"""Lends and borrows memory by DLPack, and reports where it lies and when it is released.

The order names a trial: a function of `triton_model.py`. Each trial also reads the request's
storage back through DLPack, at the last moment at which the memory must still be good.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.model_zoo.dlpack_roundtrip import HELPERS, ORDER, REPORT, STORAGE, order_for
from pytest_servecheck.model_zoo.dlpack_roundtrip.views import dense

_SIZE = 96


def trial_order(trial: str, first: int = 1) -> Tensors:
    """A storage that counts up from `first`."""
    inputs = order_for(dense(_SIZE).of("UINT8"), trial=trial)
    return {**inputs, "storage": np.arange(first, first + _SIZE, dtype=np.uint8)}


DLPACK_OWNERSHIP = Model(
    name="dlpack_ownership",
    purpose="Exposes hidden copies, and memory that is released too early, twice or never.",
    inputs=(STORAGE, ORDER),
    outputs=REPORT,
    files={"model.py": Path(__file__).with_name("triton_model.py"), **HELPERS},
    sample=trial_order("lend"),
    reference=lambda inputs: {"content": inputs["storage"]},
)
