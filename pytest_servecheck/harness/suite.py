"""Find the checks of the suite and those that servers bring, and the rule that each declares."""

from __future__ import annotations

import inspect
import pkgutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.rule import AREAS, TEXT_API, Rule, in_order
from pytest_servecheck.core.toml import read_toml
from pytest_servecheck.servers.base import ServerKind

SUITE = "pytest_servecheck.conformance"
RULE_MARKER = "servecheck_rule"
_FIRST_TOPIC = "basics"


@dataclass(frozen=True)
class CheckFile:
    area: str
    # In node ids: `AREA` or `AREA_topic`, after the server's name if a server brought it.
    name: str
    module: ModuleType
    # By the name of each check's function.
    rules: dict[str, Rule]


def areas_of(*kinds: ServerKind) -> list[str]:
    return in_order([*AREAS, *(area for kind in kinds for area in _own_areas(kind))])


def check_files(*kinds: ServerKind) -> list[CheckFile]:
    """The suite's and those that these servers bring, in the order in which they run."""
    files: list[CheckFile] = []
    for area in areas_of(*kinds):
        if area in AREAS:
            files += _read_area(SUITE, area, "")
        for kind in (kind for kind in kinds if area in _own_areas(kind)):
            files += _read_area(kind.own_checks, area, kind.name)
    for kind in kinds:
        _refuse_twins(files, kind)
    return files


def all_rules(*kinds: ServerKind) -> list[Rule]:
    """A rule about the user's models may have a check for each API, and is listed once."""
    rules = [rule for file in check_files(*kinds) for rule in file.rules.values()]
    of_tensors = {rule.id for rule in rules if rule.api != TEXT_API}
    return [rule for rule in rules if rule.api != TEXT_API or rule.id not in of_tensors]


def rule_of(check: object) -> Rule | None:
    """The docstring's first paragraph states the rule."""
    marks = getattr(check, "pytestmark", ()) if inspect.isfunction(check) else ()
    for mark in marks:
        if mark.name == RULE_MARKER:
            statement = (inspect.getdoc(check) or "").partition("\n\n")[0]
            return Rule(statement=" ".join(statement.split()), **mark.kwargs)
    return None


def _own_areas(kind: ServerKind) -> list[str]:
    if not kind.own_checks:
        return []
    folders = getattr(_import(kind.own_checks), "__path__", ())
    if areas := [each.name for each in pkgutil.iter_modules(folders) if each.ispkg]:
        return areas
    fix = "Give it a folder for each area, with an __init__.py and the files of checks."
    raise BadInput(f"{kind.own_checks}, the checks of {kind.name}, has no area.", fix)


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        cause = f"The checks in {name} cannot be imported: {error}."
        raise BadInput(cause, "Install that package again, with its dependencies.") from None


@cache
def _read_area(package: str, area: str, server: str) -> list[CheckFile]:
    folders = _import(f"{package}.{area}").__path__
    topics = [module.name for module in pkgutil.iter_modules(folders)]
    files = []
    for topic in sorted(topics, key=lambda topic: (topic != _FIRST_TOPIC, topic)):
        module = _import(f"{package}.{area}.{topic}")
        # The user's models run model by model, and pytest starts a line for each change of file.
        shown = "" if topic == _FIRST_TOPIC or area == "model" else topic
        name = "_".join(filter(None, (server, area, shown)))
        files.append(CheckFile(area, name, module, dict(_rules_in(module, area, server))))
    return files


def _rules_in(module: ModuleType, area: str, server: str) -> Iterator[tuple[str, Rule]]:
    for name, rule in ((name, rule_of(each)) for name, each in vars(module).items()):
        if rule is None:
            continue
        if rule.area != area:
            cause = f"The rule {rule.id} lies in {module.__name__}, the folder of another area."
            raise BadInput(cause, f"Move it, or start its id with '{area}.'.")
        documents = tuple(each for each, ids in _required_by().items() if rule.id in ids)
        yield name, replace(rule, required_by=documents, server=server)


@cache
def _required_by() -> dict[str, list[str]]:
    return read_toml(Path(import_module(SUITE).__path__[0], "required_by.toml"))


def _refuse_twins(files: list[CheckFile], kind: ServerKind) -> None:
    """Results are kept by rule, so one of two checks with the same id would be lost."""
    rules = (rule for file in files for rule in file.rules.values())
    ours = (r for r in rules if not r.server and (r.api == TEXT_API) == (kind.api == TEXT_API))
    counts = Counter(rule.id for rule in ours)
    counts.update(r.id for file in files for r in file.rules.values() if r.server == kind.name)
    if twins := [name for name, count in counts.items() if count > 1]:
        cause = f"The server {kind.name} has two rules called {twins[0]}."
        raise BadInput(cause, f"Rename the one in {kind.own_checks}.")
