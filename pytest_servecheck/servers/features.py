"""The names that a test may require of a server. A mistyped one would skip the test for good."""

from __future__ import annotations

from collections.abc import Set
from typing import get_args

from pytest_servecheck.core.errors import BadInput, suggest
from pytest_servecheck.protocols.client import Transport
from pytest_servecheck.servers.base import installed_kinds

FEATURES = frozenset(
    {
        *get_args(Transport),
        *("gpu", "bfloat16", "classification", "optional-inputs", "checked-signatures"),
        *("model-control", "model-config", "reload", "uploads", "versions", "auto-complete"),
        *("statistics", "strict-readiness"),
        *("batch-axis", "batching", "schedule-policy", "sequences", "iterative-sequences"),
        *("decoupled", "final-response", "ensembles"),
        *("dlpack", "dlpack-protocol", "system-shared-memory", "cuda-shared-memory"),
        *("onnx-op-libraries", "tensorflow-op-libraries", "tensorflow-text", "torchvision-ops"),
        "sklearn",
    }
)


def refuse_unknown_features(names: Set[str]) -> None:
    if names <= FEATURES:
        return
    known = FEATURES.union(*(kind.own_features for kind in installed_kinds()))
    for name in sorted(names - known):
        raise BadInput(f"{name!r} is no feature of any server.", suggest(name, known))
