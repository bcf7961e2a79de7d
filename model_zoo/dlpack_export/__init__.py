"""Takes its input from the server by DLPack, and reports the capsule's fields and bytes."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Array, Tensors, TensorSpec, datatype_of, to_raw
from pytest_servecheck.model_zoo.dlpack_roundtrip import (
    DATATYPES,
    HELPERS,
    MAX_RANK,
    ORDER,
    REPORT,
    as_order,
    order_in,
    tensor_name,
)
from pytest_servecheck.model_zoo.dlpack_roundtrip.views import dense, numbered


@cache
def dlpack_export(datatypes: tuple[str, ...] = DATATYPES) -> Model:
    """A request gives the one input that has its tensor's datatype and rank."""
    inputs = (
        TensorSpec(tensor_name(datatype, rank), datatype, (-1,) * rank, optional=True)
        for datatype in (*datatypes, "BYTES")
        for rank in range(1, MAX_RANK + 1)
    )
    return Model(
        name="dlpack_export",
        purpose="Exposes a capsule whose type, shape, strides or bytes are not the tensor's.",
        inputs=(ORDER, *inputs),
        outputs=REPORT,
        files={"model.py": Path(__file__).with_name("triton_model.py"), **HELPERS},
        sample=export_order(numbered((2, 3), "FP32")),
        reference=_reference,
    )


def export_order(values: Array, way: str = "capsule") -> Tensors:
    datatype = datatype_of(values)
    name = tensor_name(datatype, values.ndim)
    layout = {"shape": values.shape, "strides": dense(*values.shape).strides}
    order = {"input": name, "datatype": datatype, "way": way, **layout}
    return {name: np.atleast_1d(values), "order": as_order(order)}


def _reference(inputs: Tensors) -> Tensors:
    return {"content": np.frombuffer(to_raw(inputs[order_in(inputs)["input"]]), np.uint8)}
