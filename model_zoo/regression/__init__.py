"""A scikit-learn linear regression with three targets, pickled."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.model_zoo.formats import pattern

WEIGHTS, OFFSETS = pattern(3, 4, salt=1).astype(float), pattern(3, salt=2).astype(float)

REGRESSION = Model(
    name="regression",
    purpose="Exposes a scikit-learn runtime that cannot run, or that mixes up rows and columns.",
    inputs=(TensorSpec("x", "FP64", (4,)),),
    outputs=(TensorSpec("predict", "FP64", (3,)),),
    files={"model.joblib": Path(__file__).with_name("model.joblib")},
    runtime="sklearn",
    max_batch=8,
    sample={"x": pattern(2, 4, salt=3).astype(float)},
    reference=lambda inputs: {"predict": inputs["x"] @ WEIGHTS.T + OFFSETS},
)
