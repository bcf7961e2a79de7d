"""A model that is as slow as a check needs: it waits at a gate until a second model opens it.

A gate is a file in the server's temporary folder, so the client needs nothing but requests.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec

_FOLDER = Path(__file__).parent

# A request waits at the gate that it names, unless that is 0.
GATED = Model(
    name="gated",
    purpose="Exposes what a server does to a request or a load that is still under way.",
    inputs=(TensorSpec("x", "INT32", (3,)), TensorSpec("gate", "INT64", (1,))),
    outputs=(TensorSpec("y", "INT32", (3,)),),
    files={"model.py": _FOLDER / "triton_model.py"},
    sample={"x": np.array([1, 2, 3], dtype=np.int32), "gate": np.array([0], dtype=np.int64)},
    reference=lambda inputs: {"y": inputs["x"]},
)
KEEPER = Model(
    name="gate_keeper",
    purpose="Says whether something waits at a gate, and opens it when told to.",
    inputs=(TensorSpec("gate", "INT64", (1,)), TensorSpec("open", "BOOL", (1,))),
    outputs=(TensorSpec("waiting", "BOOL", (1,)),),
    files={"model.py": _FOLDER / "triton_keeper.py"},
    sample={"gate": np.array([0], dtype=np.int64), "open": np.array([False])},
)


def slow_to_load(name: str, gate: int, *, fails: bool = False) -> Model:
    """Its load waits at `gate`. With `fails`, it ends in an error once the gate is opened."""
    parameters = {"gate": str(gate)} | ({"failure": "the load failed late"} if fails else {})
    return replace(GATED, name=name, parameters=parameters)
