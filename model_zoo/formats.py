"""One model in the files of several frameworks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Array, Tensors, TensorSpec

FILES = {"onnx": "model.onnx", "torch": "model.pt", "tensorflow": "model.savedmodel"}


def in_formats(model: Model, folder: Path, *runtimes: str) -> dict[str, Model]:
    """By runtime, the model with that framework's file from `folder`."""
    return {
        runtime: replace(
            _with_indexed_names(model) if runtime == "torch" else model,
            name=f"{model.name}_{runtime}",
            runtime=runtime,
            files={FILES[runtime]: folder / FILES[runtime]},
        )
        for runtime in runtimes or FILES
    }


def pattern(*shape: int, salt: int) -> Array:
    """Eighths between -1 and 1 in no order: the same on every machine, and exact in any float."""
    steps = np.arange(1, math.prod(shape) + 1) + salt
    return np.array((steps * (steps + salt) * 31 % 101 % 15 - 7) / 8, np.float32).reshape(shape)


def _with_indexed_names(model: Model) -> Model:
    """TorchScript has no names, so `name__index` gives each tensor its place.

    They are listed backwards, so that a server that goes by the config's order is found out.
    """

    def indexed(specs: tuple[TensorSpec, ...]) -> Mapping[str, str]:
        return {spec.name: f"{spec.name}__{index}" for index, spec in enumerate(specs)}

    inputs, outputs = indexed(model.inputs), indexed(model.outputs)

    def reference(given: Tensors) -> Tensors:
        answer = model.expected({name: given[new] for name, new in inputs.items()})
        return {outputs[name]: array for name, array in answer.items()}

    return replace(
        model,
        inputs=tuple(replace(spec, name=inputs[spec.name]) for spec in model.inputs[::-1]),
        outputs=tuple(replace(spec, name=outputs[spec.name]) for spec in model.outputs[::-1]),
        sample={inputs[name]: array for name, array in model.sample.items()},
        reference=reference,
    )
