"""Calls `dlpack_roundtrip`, and passes its output on to `dlpack_export` by DLPack."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, to_raw
from pytest_servecheck.model_zoo.dlpack_export import dlpack_export
from pytest_servecheck.model_zoo.dlpack_roundtrip import (
    DATATYPES,
    HELPERS,
    ORDER,
    REPORT,
    STORAGE,
    dlpack_roundtrip,
    order_for,
    tensor_name,
    view_of,
)
from pytest_servecheck.model_zoo.dlpack_roundtrip.views import View, dense


@cache
def dlpack_relay(datatypes: tuple[str, ...] = DATATYPES) -> Model:
    return Model(
        name="dlpack_relay",
        purpose="Exposes a tensor that changes, or is freed, on its way between models.",
        inputs=(STORAGE, ORDER),
        outputs=REPORT,
        files={"model.py": Path(__file__).with_name("triton_model.py"), **HELPERS},
        depends_on=(dlpack_roundtrip(datatypes), dlpack_export(datatypes)),
        sample=relay_order(dense(2, 3)),
        reference=_reference,
    )


def relay_order(view: View) -> Tensors:
    """One order serves both models that are called."""
    return order_for(view, input=tensor_name(view.datatype, len(view.shape)))


def _reference(inputs: Tensors) -> Tensors:
    return {"content": np.frombuffer(to_raw(view_of(inputs).values()), np.uint8)}
