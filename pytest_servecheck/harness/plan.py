"""What to run: the settings, overlaid with the command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_servecheck.core.errors import BadInput, suggest
from pytest_servecheck.core.rule import AREAS
from pytest_servecheck.core.settings import (
    Settings,
    expand_variables,
    find_settings,
    validate_settings,
)
from pytest_servecheck.core.target import Target, parse_target
from pytest_servecheck.launchers.url import url_endpoints
from pytest_servecheck.servers.base import server_kind

DEFAULT_TARGET = "triton+local:2.51"


@dataclass(frozen=True)
class Plan:
    targets: tuple[Target, ...]
    settings: Settings
    settings_file: Path | None
    # The options that a command needs, beside target and rule, to repeat a check.
    repeat_options: tuple[str, ...]

    def secrets(self) -> set[str]:
        return {secret for target in self.targets for secret in target.settings.secrets()}


def make_plan(given: Mapping[str, object], folder: Path) -> Plan:
    """`given` holds the command line's options by their keys in the settings."""
    stored, file = find_settings(folder)
    typed = validate_settings(given, folder, "The command line")
    overrides = {key: getattr(typed, key) for key in typed.model_fields_set}
    if overrides.keys() & {"only", "rule"}:
        overrides = {"only": (), "rule": (), **overrides}
    settings = stored.model_copy(update=overrides)
    for area in settings.only:
        if area not in AREAS:
            raise BadInput(f"{area!r} is not an area.", suggest(area, AREAS))
    home = file.parent if file else folder
    specs = settings.target or tuple(settings.targets) or (DEFAULT_TARGET,)
    targets = [
        target
        for spec in specs
        for target in _resolve(spec, settings, home, folder if typed.target else home)
    ]
    if typed.model_repository:
        # The command line wins over a named target's own models too.
        chosen = {"model_repository": typed.model_repository}
        targets = [
            replace(each, settings=each.settings.model_copy(update=chosen)) for each in targets
        ]
    return Plan(tuple(dict.fromkeys(targets)), settings, file, _repeat_options(typed))


def _resolve(spec: str, settings: Settings, home: Path, origin: Path) -> Sequence[Target]:
    named = settings.targets.get(spec)
    if named is None and ":" not in spec and settings.targets:
        raise BadInput(f"No target is named {spec!r}.", suggest(spec, settings.targets))
    name = spec if named else None
    target = replace(
        parse_target(named.spec if named else spec),
        name=name,
        settings=settings.for_target(name),
        origin=home if named else origin,
    )
    expand_variables(target.settings.env, "env")
    if target.how == "url":
        url_endpoints(target)
    releases = server_kind(target.server).expand(target)
    if named and len(releases) > 1:
        raise BadInput(
            f"The named target {spec!r} is a range, and a name stands for one server.",
            "List the range under 'target'; keys at the top level apply to all of its releases.",
        )
    return releases


def _repeat_options(typed: Settings) -> tuple[str, ...]:
    options = {
        "frameworks": f"--servecheck-frameworks={','.join(typed.frameworks)}",
        "gpu": f"--servecheck-gpu={typed.gpu}",
        "model_repository": f"--servecheck-models={typed.model_repository}",
        "strict": "--servecheck-strict",
    }
    return tuple(text for key, text in options.items() if key in typed.model_fields_set)
