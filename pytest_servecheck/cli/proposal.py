"""The settings that `init` writes, and the command that it names next."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.cli.discovery.deployments import Deployment
from pytest_servecheck.cli.discovery.files import walk
from pytest_servecheck.cli.discovery.production import Carried
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.requirements import package_of, requirement_lines
from pytest_servecheck.core.target import parse_target
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.environments.cache import cache_root
from pytest_servecheck.harness.plan import DEFAULT_TARGET
from pytest_servecheck.servers.base import server_kind

_Table = dict[str, str | Sequence[str] | Mapping[str, str]]
# A project's tests import packages of their own, and pytest stops at one that it cannot collect.
WITHOUT_OWN_TESTS = ("--noconftest", "--ignore-glob=*", "--override-ini=addopts=")


@dataclass
class Proposal:
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The targets to check first. Empty for those of the settings.
    first: list[str] = field(default_factory=list)
    has_models: bool = False
    report: str = "servecheck-report"

    @property
    def command(self) -> str:
        targets = (f"--servecheck-target={each}" for each in self.first)
        only = ["--servecheck-only=model"] * self.has_models
        alone = WITHOUT_OWN_TESTS * _has_own_tests()
        return shlex.join(
            [
                "pytest",
                "--servecheck",
                *alone,
                *targets,
                *only,
                f"--servecheck-report={self.report}",
            ]
        )


@dataclass
class _Entry:
    spec: str
    table: _Table
    # A stand-in is checked first, in place of the others of its server.
    is_production: bool = True
    is_first: bool = True


def propose(deployments: Sequence[Deployment], *, is_for_ci: bool) -> Proposal:
    found = Proposal(has_models=all(each.models for each in deployments))
    if any(each.models == Path() for each in deployments):
        # Nothing may be written among the models.
        found.report = str(cache_root() / "reports" / Path.cwd().name)
    entries = [entry for each in deployments for entry in _entries(each, found.notes, is_for_ci)]
    production = [each for each in entries if each.is_production]
    # An image ignores `requirements`, so that alone needs no table of its own.
    shared = [{k: v for k, v in each.table.items() if "requirements" not in k} for each in entries]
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


def _entries(deployment: Deployment, notes: list[str], is_for_ci: bool) -> Iterator[_Entry]:
    kind, targets = server_kind(deployment.server), deployment.targets
    models: _Table = {"model-repository": deployment.models.as_posix()} if deployment.models else {}
    spec, carried = next(iter(targets.items()), ("", Carried()))
    target = parse_target(spec) if spec else None
    local = kind.nearest_local(target) if not target or target.in_container else ""
    why = _obstacle(spec, carried) if local and spec else ""
    why = why or f"A hosted CI runner may have no room for {spec}" * bool(
        local and spec and is_for_ci
    )
    for each, own in targets.items():
        listed, unfit = _fitting(deployment.requirements * ("+local:" in each), kind.name, notes)
        table = _filled(**models, **_keys(own), requirements=listed, skip_requirements=unfit)
        yield _Entry(each, table, is_first=not why)
    if why or not targets:
        process = carried.for_a_process(inspector_named(deployment.server))
        wanted = carried.requirements or deployment.requirements
        requirements, unfit = _fitting(wanted, deployment.server, notes)
        table = _filled(
            **models, **_keys(process), requirements=requirements, skip_requirements=unfit
        )
        newest = f"{deployment.server}:{inspector_named(deployment.server).newest}"
        yield _Entry(local or newest, table, is_production=not targets)
        if why:
            notes.append(f"{why}, so the next command uses {local}, on this machine's Python.")
            notes += [f"  {kind.local_differs}"] * bool(kind.local_differs)
        if lacks := [*process.notes, *(f"your version of {each}" for each in unfit)]:
            notes.append(f"{'  ' * bool(why)}{local} is not given {', '.join(lacks)}.")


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
    """The entries for a local server, and the packages in them that it cannot have.

    A file stays a file, so that a later change to it counts.
    """
    kept, unfit = [], []
    for entry in dict.fromkeys(wanted):
        try:
            lines = list(requirement_lines(entry, Path()))
        except ValueError as error:
            notes.append(f"Left out {entry}: {str(error).rstrip('.')}.")
            continue
        kept.append(entry)
        unfit += [package_of(line) for line in lines if not server_kind(server).fits_local(line)]
    return kept, list(dict.fromkeys(unfit))


def _names(entries: Sequence[_Entry]) -> Iterator[str]:
    seen: list[str] = []
    places = [(parse_target(e.spec).server, e.table.get("model-repository")) for e in entries]
    for each, (server, folder) in zip(entries, places, strict=True):
        has_several = any(other == server and theirs != folder for other, theirs in places)
        word = re.sub(r"[^A-Za-z0-9_]+", "-", Path(str(folder)).name).strip("-") * has_several
        seen.append(
            name := "-".join(filter(None, (server, word, "local" * (not each.is_production))))
        )
        yield f"{name}-{seen.count(name)}" if seen.count(name) > 1 else name


def _has_own_tests() -> bool:
    names = (name for _, _, files in walk(Path()) for name in files)
    return any(re.fullmatch(r"(test_.*|.*_test|conftest)\.py|pytest\.ini", name) for name in names)


def _keys(carried: Carried) -> _Table:
    arguments = [word for flag in carried.arguments for word in flag]
    return {"arguments": arguments, "env": carried.env, "preload": carried.preload}


def _filled(**table: str | Sequence[str] | Mapping[str, str]) -> _Table:
    return {key.replace("_", "-"): value for key, value in table.items() if value}


def _chosen(names: list[str]) -> _Table:
    return _filled(target=names[0] if len(names) == 1 else names)


def _as_toml(table: Mapping[str, object], within: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _as_toml(value, f"{key}.")
        else:
            yield f"{within}{key} = {json.dumps(value, ensure_ascii=False)}"
