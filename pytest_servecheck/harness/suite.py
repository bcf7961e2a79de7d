"""Find the suite's checks, and the rule that each one declares."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from pytest_servecheck.core.rule import AREAS, Rule

SUITE = "pytest_servecheck.conformance"
RULE_MARKER = "servecheck_rule"


def check_modules() -> Iterator[tuple[str, ModuleType]]:
    """Each module named `AREA` or `AREA_topic`, with that name, in the order of the areas."""
    names = sorted(module.name for module in pkgutil.iter_modules(import_module(SUITE).__path__))
    for area in AREAS:
        for name in names:
            if name.partition("_")[0] == area:
                yield name, import_module(f"{SUITE}.{name}")


def rule_of(check: object) -> Rule | None:
    """The docstring's first paragraph states the rule."""
    marks = getattr(check, "pytestmark", ()) if inspect.isfunction(check) else ()
    for mark in marks:
        if mark.name == RULE_MARKER:
            statement = (inspect.getdoc(check) or "").partition("\n\n")[0]
            return Rule(statement=" ".join(statement.split()), **mark.kwargs)
    return None


def all_rules() -> list[Rule]:
    checks = (check for _, module in check_modules() for check in vars(module).values())
    return list(filter(None, map(rule_of, checks)))
