"""Give a commit's models the server that the commit describes: its packages, flags and release."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.masking import hide
from pytest_servecheck.core.settings import read_table, validate_settings
from pytest_servecheck.core.target import baseline_name, parse_target
from pytest_servecheck.harness.plan import DEFAULT_TARGET, Plan, PlannedTarget, table_name

# What production gives its server. How the models are judged stays the working tree's.
_KEYS = ("requirements", "skip_requirements", "arguments", "env", "preload")


def as_committed(plan: Plan, committed: Callable[[Path], Path | None]) -> PlannedTarget:
    """The baseline. `committed` gives the commit's copy of a path, or None if there is none."""
    baseline, file = plan.targets[0], plan.settings_file
    if file is None:
        return baseline
    name = table_name(baseline.name or "")
    now = read_table(file)
    then = read_table(copy) if (copy := committed(file)) else None
    # A table that only the baseline has says in so many words what the user wants of it.
    is_shared = not name or name in (table_name(each.name or "") for each in plan.targets[1:])
    table = then if is_shared and _own_table(then, name) is not None else now
    own = _own_table(table, name) or {}
    assert isinstance(table, dict)
    old = validate_settings(
        {**_server_keys(table), **_server_keys(own)},
        file.parent,
        f"{plan.committed}: {file.name}",
        locate=lambda path: committed(Path(os.path.normpath(path))) or path,
    )
    hide(old.secrets())
    update = {key: getattr(old.for_target(None), key) for key in _KEYS}
    baseline = replace(baseline, settings=baseline.settings.model_copy(update=update))
    spec = _spec_in(own, name)
    # Else the command line chose the server, whatever either commit says.
    is_from_file = _spec_in(_own_table(now, name) or {}, name) == baseline.runs
    if is_from_file and not plan.settings.baseline and spec not in ("", baseline.runs):
        return _on_server(baseline, spec, plan)
    return baseline


def _own_table(table: object, name: str) -> Mapping[str, Any] | None:
    for key in ("targets", name) if name else ():
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else None


def _server_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {own: value for key, value in table.items() if (own := key.replace("-", "_")) in _KEYS}


def _spec_in(table: Mapping[str, Any], name: str) -> str:
    """Empty unless it names one server."""
    given = table.get("spec") if name else table.get("target", table.get("targets", DEFAULT_TARGET))
    spec = given[0] if isinstance(given, list) and len(given) == 1 else given
    return spec if isinstance(spec, str) and ":" in spec and ".." not in spec else ""


def _on_server(baseline: PlannedTarget, spec: str, plan: Plan) -> PlannedTarget:
    old = parse_target(spec)
    if old.server != baseline.server or old.how == "url":
        raise BadInput(
            f"{plan.committed} has the target {old.runs}, which cannot stand for {baseline.runs}.",
            "Name the baseline's server with --servecheck-baseline=SPEC.",
        )
    moved = replace(baseline, how=old.how, what=old.what, baseline_as=None)
    moved.kind.expand(moved)
    return replace(moved, baseline_as=baseline_name(moved.spec, [e.spec for e in plan.targets[1:]]))
