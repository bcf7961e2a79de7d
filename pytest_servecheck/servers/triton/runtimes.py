"""Which kinds of model a Triton can run."""

from __future__ import annotations

from pytest_servecheck.core.launch import LaunchSpec
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.servers.base import Identity
from pytest_servecheck.servers.triton.releases import find_release


def require_runtime(runtime: str, identity: Identity, spec: LaunchSpec) -> None:
    release = find_release(identity.version)
    if runtime == "python" and release and release.tag < "20.10":
        raise Unsupported(f"Triton {release} has no Python backend; 20.10 is the first with one.")
