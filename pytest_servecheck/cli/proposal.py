"""The settings that `init` writes, and the command that it names next."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.cli.discovery.production import Carried
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.requirements import requirement_lines
from pytest_servecheck.core.target import parse_target
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.harness.plan import DEFAULT_TARGET
from pytest_servecheck.servers.base import server_kind

_Table = dict[str, str | Sequence[str] | Mapping[str, str]]


@dataclass
class Deployment:
    """One kind of server, as the repository runs it."""

    server: str
    # What production gives each target.
    targets: dict[str, Carried] = field(default_factory=dict)
    models: Path | None = None
    # Of the models, where no image says what it installs.
    requirements: list[str] = field(default_factory=list)


@dataclass
class Proposal:
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The targets to check first. Empty for those of the settings.
    first: list[str] = field(default_factory=list)
    has_models: bool = False

    @property
    def command(self) -> str:
        targets = (f"--servecheck-target={each}" for each in self.first)
        only = ["--servecheck-only=model"] * self.has_models
        report = "--servecheck-report=servecheck-report"
        return shlex.join(["pytest", "--servecheck", *targets, *only, report])


@dataclass
class _Entry:
    spec: str
    table: _Table
    # A stand-in is checked first, in place of the others of its server.
    is_production: bool = True
    is_first: bool = True


def propose(deployments: Sequence[Deployment]) -> Proposal:
    found = Proposal(has_models=all(each.models for each in deployments))
    entries = [entry for each in deployments for entry in _entries(each, found.notes)]
    production = [each for each in entries if each.is_production]
    # An image ignores `requirements`, so that alone needs no table of its own.
    shared = [{k: v for k, v in each.table.items() if k != "requirements"} for each in entries]
    if len(deployments) == 1 and all(each == shared[0] for each in shared):
        names = [each.spec for each in entries]
        specs = [each.spec for each in production]
        is_default = specs == [DEFAULT_TARGET] and not deployments[0].targets
        tables = {"": {**_chosen([] if is_default else specs), **entries[-1].table}}
    else:
        names = list(_names(entries))
        chosen = [name for name, each in zip(names, entries, strict=True) if each.is_production]
        tables = {"": _chosen(chosen)}
        for name, each in zip(names, entries, strict=True):
            tables[f".targets.{name}"] = {"spec": each.spec, **each.table}
    for name, table in tables.items():
        found.lines += [""] * bool(name) + [f"[tool.servecheck{name}]", *_as_toml(table)]
    if production != entries:
        found.first = [name for name, each in zip(names, entries, strict=True) if each.is_first]
    return found


def _entries(deployment: Deployment, notes: list[str]) -> Iterator[_Entry]:
    kind, targets = server_kind(deployment.server), deployment.targets
    models: _Table = {"model-repository": deployment.models.as_posix()} if deployment.models else {}
    spec, carried = next(iter(targets.items()), ("", Carried()))
    target = parse_target(spec) if spec else None
    local = kind.nearest_local(target) if not target or target.in_container else ""
    why = _obstacle(spec, carried) if local and spec else ""
    for each, own in targets.items():
        needs = {"requirements": deployment.requirements} if "+local:" in each else {}
        yield _Entry(each, _filled(**models, **_keys(own), **needs), is_first=not why)
    if why or not targets:
        process = carried.for_a_process(inspector_named(deployment.server))
        wanted = carried.requirements or deployment.requirements
        requirements, unfit = _fitting(wanted, deployment.server, notes)
        table = _filled(**models, **_keys(process), requirements=requirements)
        yield _Entry(local or DEFAULT_TARGET, table, is_production=not targets)
        if why:
            notes.append(f"{why}, so the next command uses {local}, on this machine's Python.")
            notes += [f"  {kind.local_differs}"] * bool(kind.local_differs)
        if lacks := [*process.notes, *unfit]:
            notes.append(f"  {local} is not given {', '.join(lacks)}.")


def _obstacle(spec: str, carried: Carried) -> str:
    """No registry is asked, since its answer may take long and a pull far longer."""
    from pytest_servecheck.launchers.container.daemon import connect
    from pytest_servecheck.launchers.container.images import find_image

    if carried.requirements:
        return f"{spec} lacks the packages that your Dockerfile adds"
    target = parse_target(spec)
    try:
        image = find_image(connect(), server_kind(target.server).image(target))
    except SetupError:
        return f"No container daemon answers, which {spec} needs"
    return "" if image else f"The image of {spec} has not been pulled"


def _fitting(wanted: list[str], server: str, notes: list[str]) -> tuple[list[str], list[str]]:
    """Those for a local server, and those that it cannot have. A file that fits stays a file."""
    kept, unfit = [], []
    for entry in dict.fromkeys(wanted):
        try:
            lines = list(requirement_lines(entry, Path()))
        except ValueError as error:
            notes.append(f"Left out {entry}: {str(error).rstrip('.')}.")
            continue
        own = [line for line in lines if not server_kind(server).fits_local(line)]
        # A line with an address is never copied out of its file, since it may hold a password.
        plain = [line for line in lines if line not in own and "://" not in line]
        kept += plain if own else [entry]
        unfit += [line.partition("://")[0] for line in lines if own and line not in plain]
    return kept, unfit


def _names(entries: Sequence[_Entry]) -> Iterator[str]:
    seen: list[str] = []
    for each in entries:
        seen.append(name := parse_target(each.spec).server + "-local" * (not each.is_production))
        yield f"{name}-{seen.count(name)}" if seen.count(name) > 1 else name


def _keys(carried: Carried) -> _Table:
    return {"arguments": carried.arguments, "env": carried.env, "preload": carried.preload}


def _filled(**table: str | Sequence[str] | Mapping[str, str]) -> _Table:
    return {key: value for key, value in table.items() if value}


def _chosen(names: list[str]) -> _Table:
    return _filled(target=names[0] if len(names) == 1 else names)


def _as_toml(table: Mapping[str, object], within: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _as_toml(value, f"{key}.")
        else:
            yield f"{within}{key} = {json.dumps(value, ensure_ascii=False)}"
