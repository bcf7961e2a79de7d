"""Builds a TensorRT plan inside the server: a plan fits only one GPU and one TensorRT."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec


def plan_builder(source: Model) -> Model:
    """Answers with the plan of an ONNX model, which is empty where there is no trtexec."""

    def shapes(rows: int) -> str:
        return ",".join(
            f"{spec.name}:{'x'.join(map(str, (rows, *spec.shape)))}" for spec in source.inputs
        )

    largest = shapes(source.max_batch)
    return Model(
        name=f"{source.name}_plan_builder",
        purpose="Runs trtexec where the server runs.",
        inputs=(TensorSpec("start", "BOOL", (1,)),),
        outputs=(TensorSpec("plan", "UINT8", (-1,)),),
        files={**source.files, "model.py": Path(__file__).with_name("triton_model.py")},
        parameters={
            "flags": f"--minShapes={shapes(1)} --optShapes={largest} --maxShapes={largest}"
        },
    )


def with_plan(source: Model, plan: bytes) -> Model:
    name = f"{source.name}_plan"
    return replace(source, name=name, runtime="tensorrt", files={"model.plan": plan})
