"""Hands the server a tensor of any layout by DLPack, and answers with what the server made of it.

A request holds the bytes of a storage and an order in JSON, which describes a view of them.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import DTYPES, Array, Tensors, TensorSpec, as_tensor
from pytest_servecheck.model_zoo.dlpack_roundtrip.capsules import CPU
from pytest_servecheck.model_zoo.dlpack_roundtrip.views import View, dense

MAX_RANK = 4
DATATYPES = tuple(name for name in DTYPES if name != "BYTES")
# Starts the error when the server's own call raised, which tells it from any other failure.
REFUSED = "DLPack refused: "

_FOLDER = Path(__file__).parent
# What every model that handles capsules has beside its model.py.
HELPERS = {name: _FOLDER / name for name in ("capsules.py", "orders.py")}
STORAGE = TensorSpec("storage", "UINT8", (-1,))
ORDER = TensorSpec("order", "BYTES", (1,))
# The outputs of a model that says what it saw: the bytes that it read, and facts in JSON.
REPORT = (TensorSpec("content", "UINT8", (-1,)), TensorSpec("facts", "BYTES", (1,)))
_TYPE_CODES = {"INT": 0, "UINT": 1, "FP": 2, "BF": 4, "BOOL": 6}


@cache
def dlpack_roundtrip(datatypes: tuple[str, ...] = DATATYPES) -> Model:
    """A config fixes an output's datatype and rank, so there is an output for each pair."""
    return Model(
        name="dlpack_roundtrip",
        purpose="Exposes dense tensors that are refused, and strides that are misread.",
        inputs=(STORAGE, ORDER),
        outputs=tuple(
            TensorSpec(tensor_name(datatype, rank), datatype, (-1,) * rank)
            for datatype in datatypes
            for rank in range(1, MAX_RANK + 1)
        ),
        files={"model.py": _FOLDER / "triton_model.py", **HELPERS},
        sample=order_for(dense(2, 3)),
        reference=_reference,
    )


def tensor_name(datatype: str, rank: int) -> str:
    """A config cannot declare a scalar, which therefore travels with one axis."""
    return f"{datatype.lower()}_{max(rank, 1)}d"


def dlpack_type(datatype: str) -> list[int]:
    """Code, bits and lanes."""
    return [_TYPE_CODES[datatype.rstrip("0123456789")], DTYPES[datatype].itemsize * 8, 1]


def order_for(view: View, **changes: Any) -> Tensors:
    """The request for `view`, by default in a capsule like torch's."""
    order = {
        "output": tensor_name(view.datatype, len(view.shape)),
        "datatype": view.datatype,
        "way": "capsule",
        "type": dlpack_type(view.datatype),
        "device": [CPU, 0],
        "shape": view.shape,
        "strides": view.strides,
        "start": view.offset * DTYPES[view.datatype].itemsize,
        "byte_offset": 0,
        **changes,
    }
    return {"storage": view.storage().view(np.uint8), "order": as_order(order)}


def as_order(order: dict[str, Any]) -> Array:
    return as_tensor([json.dumps(order)])


def order_in(inputs: Tensors) -> Any:
    return json.loads(inputs["order"][0])


def facts_in(outputs: Tensors) -> Any:
    return json.loads(outputs["facts"][0])


def view_of(inputs: Tensors) -> View:
    order = order_in(inputs)
    shape, datatype = tuple(order["shape"]), order["datatype"]
    strides = dense(*shape).strides if order["strides"] is None else tuple(order["strides"])
    offset = (order["start"] + order["byte_offset"]) // DTYPES[datatype].itemsize
    return View(shape, strides, offset, datatype)


def _reference(inputs: Tensors) -> Tensors:
    view = view_of(inputs)
    return {tensor_name(view.datatype, len(view.shape)): np.atleast_1d(view.values())}
