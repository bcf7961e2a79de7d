"""What a user's scikit-learn model takes, where neither it nor its server says."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.estimators import read_estimator
from pytest_servecheck.core.tensors import LONE_INPUT, TensorSpec


def estimator_inputs(pickle: Path) -> tuple[TensorSpec, ...]:
    try:
        features = read_estimator(pickle).features
    except ReadError:
        return ()
    return (TensorSpec(LONE_INPUT, "FP64", (-1, features)),) if features else ()
