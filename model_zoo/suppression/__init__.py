"""Drops boxes that overlap a better one, with torchvision's op nms."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Array, Tensors, TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats

MOST_OVERLAP = 0.5


def _overlap(one: Array, other: Array) -> float:
    shared = np.prod(np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0))
    return float(shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared))


def _answer(inputs: Tensors) -> Tensors:
    boxes = inputs["boxes"]
    kept: list[int] = []
    for index in np.argsort(-inputs["scores"]):
        if all(_overlap(boxes[index], boxes[better]) <= MOST_OVERLAP for better in kept):
            kept.append(index)
    return {"kept": np.array(kept, dtype=np.int64)}


MODEL = Model(
    name="suppression",
    purpose="Exposes a PyTorch backend that lacks the torchvision ops that it should come with.",
    inputs=(TensorSpec("boxes", "FP32", (-1, 4)), TensorSpec("scores", "FP32", (-1,))),
    outputs=(TensorSpec("kept", "INT64", (-1,)),),
    sample={
        "boxes": np.array(
            [[0, 0, 9, 9], [1, 1, 9, 9], [20, 20, 30, 30], [6, 6, 14, 14]], np.float32
        ),
        "scores": np.array([0.5, 0.75, 0.25, 0.875], np.float32),
    },
    reference=_answer,
)
SUPPRESSION = in_formats(MODEL, Path(__file__).parent, "torch")["torch"]
