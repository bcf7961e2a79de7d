"""From a target to what is known of its server."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.core.errors import BadInput, suggest
from pytest_servecheck.core.toml import read_toml
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.diagnosis.subject import NO_TARGET, Setup

if TYPE_CHECKING:
    from pytest_servecheck.core.target import Target


def setup_of(target: Target, stack: Mapping[str, str] | None = None, version: str = "") -> Setup:
    """`stack` and `version` are those of a server that has started."""
    settings, inspector = target.settings, inspector_named(target.server)
    preloaded = re.split(r"[: ]+", settings.env.get("LD_PRELOAD", ""))
    return Setup(
        server=target.server,
        release=inspector.release_of(target) or inspector.release_called(version),
        stock_image=target.how == "release",
        preload=(*settings.preload, *filter(None, preloaded)),
        arguments=settings.arguments,
        shm_size=int(settings.shm_size) if "shm_size" in settings.model_fields_set else None,
        variables=tuple(settings.env),
        stack=stack or inspector.expected_stack(target),
    )


def age_notices(setup: Setup) -> list[str]:
    if not setup.server:
        return []
    inspector = inspector_named(setup.server)
    return inspector.age_notices(inspector.version_in(setup))


def read_target(spec: str | None, folder: Path) -> Setup:
    """What a spec, or a name from the settings at or above `folder`, says. Nothing is started."""
    if spec is None:
        return NO_TARGET
    server, _, what = spec.partition(":")
    release = inspector_named(server).release_called(what)
    if release and not _may_have_settings(folder):
        return Setup(server, release)
    # Here, because pydantic takes longer to import than most inspections take.
    from importlib.metadata import entry_points

    from pytest_servecheck.core.settings import find_settings
    from pytest_servecheck.core.target import parse_target

    settings = find_settings(folder)[0]
    named = settings.targets.get(spec)
    if named is None and ":" not in spec and settings.targets:
        raise BadInput(f"No target is named {spec!r}.", suggest(spec, settings.targets))
    target = parse_target(named.spec if named else spec)
    target = replace(target, settings=settings.for_target(spec if named else None))
    servers = entry_points(group="servecheck.servers").names
    if target.server not in servers:
        raise BadInput(f"{target.server!r} is no known server.", suggest(target.server, servers))
    return setup_of(target)


def _may_have_settings(folder: Path) -> bool:
    files = (each / "pyproject.toml" for each in (folder, *folder.parents))
    try:
        tools = (read_toml(each).get("tool", {}) for each in files if each.is_file())
        return any(not isinstance(each, dict) or "servecheck" in each for each in tools)
    except (OSError, ValueError):
        return True
