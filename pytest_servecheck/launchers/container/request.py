"""What the daemon is asked to create."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from docker.types import Ulimit

from pytest_servecheck.core.launch import LaunchSpec
from pytest_servecheck.core.settings import TargetSettings
from pytest_servecheck.launchers.container.images import Image

_STACK_BYTES = 64 * 2**20


def program(spec: LaunchSpec, image: Image, settings: TargetSettings) -> dict[str, Any]:
    """The image's entrypoint may set the environment up, so it stays unless it is in the way."""
    entrypoint = settings.entrypoint
    if not spec.command:
        # The server is to be started as the image itself says.
        return {"entrypoint": list(entrypoint)} if entrypoint else {}
    in_the_way = spec.replaces_entrypoint or _starts_the_server(image.entrypoint, spec.command)
    if entrypoint is None and in_the_way:
        entrypoint = ()
    if entrypoint is None:
        return {"command": list(spec.command)}
    first, *rest = (*entrypoint, *spec.command)
    return {"entrypoint": [first], "command": rest}


def limits(settings: TargetSettings, memory: int, *, raise_ulimits: bool) -> dict[str, Any]:
    """The raised ulimits are those that NVIDIA advises. A rootless daemon may not grant them."""
    raised = {"memlock": -1, "stack": _STACK_BYTES} if raise_ulimits else {}
    return {
        "mem_limit": memory,
        # With swap, a server past its cap would crawl and not die.
        "memswap_limit": memory,
        # If several servers fill the machine, the kernel is to pick the largest, and nothing else.
        "oom_score_adj": 1000,
        "shm_size": int(settings.shm_size),
        "ulimits": [
            Ulimit(name=name, soft=value, hard=value)
            for name, value in {"core": 0, **raised}.items()
        ],
    }


def _starts_the_server(entrypoint: Sequence[str], command: Sequence[str]) -> bool:
    server = next(word for word in command if word != "env" and "=" not in word)
    return bool(re.search(rf"(^|[/\s]){re.escape(server)}(\s|$)", " ".join(entrypoint)))
