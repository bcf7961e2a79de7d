"""A pytest plugin and conformance suite for model servers.

pytest imports this package in every run, so the public names load on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_servecheck.core.compare import Tolerance, assert_tensor_equal
    from pytest_servecheck.core.outcome import CheckFailed
    from pytest_servecheck.core.target import Target
    from pytest_servecheck.harness.own_stress import StressResult
    from pytest_servecheck.harness.sequences import ModelSequence
    from pytest_servecheck.harness.served import ServedModel
    from pytest_servecheck.harness.server import Server
    from pytest_servecheck.plugin.fixtures import Serve, StartServer
    from pytest_servecheck.protocols.messages import Reply

__all__ = [
    "CheckFailed",
    "ModelSequence",
    "Reply",
    "Serve",
    "ServedModel",
    "Server",
    "StartServer",
    "StressResult",
    "Target",
    "Tolerance",
    "assert_tensor_equal",
]

_HOMES = {
    "CheckFailed": "core.outcome",
    "ModelSequence": "harness.sequences",
    "Reply": "protocols.messages",
    "Serve": "plugin.fixtures",
    "ServedModel": "harness.served",
    "Server": "harness.server",
    "StartServer": "plugin.fixtures",
    "StressResult": "harness.own_stress",
    "Target": "core.target",
    "Tolerance": "core.compare",
    "assert_tensor_equal": "core.compare",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
