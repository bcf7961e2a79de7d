"""A planted fault, and the files that list them."""

import pkgutil
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from tests.faults import areas
from tests.faults.calls import KINDS


@dataclass(frozen=True)
class Fault:
    # `RULE`, or `RULE:CASE` for a rule with cases.
    check: str
    symptom: str
    # From `on`: answers calls in the server's place.
    proxy: Callable | None = None
    # From each `Model` that the check loads to the one that the server gets.
    model: Callable | None = None
    # From the `StartOptions` of the check's own server to those that it starts with.
    start: Callable | None = None
    # Text that the failure must contain, where the symptom alone is too wide.
    says: str = ""
    # Cuts each call's deadline short, for a fault that hangs. Loads keep theirs.
    deadline_s: float | None = None

    @property
    def is_in_files(self):
        """The file's `prepare` planted it."""
        return not (self.proxy or self.model or self.start)

    @property
    def rule(self):
        return self.check.partition(":")[0]


def on(*kinds):
    """Make `function(call) -> answer` the proxy's way with calls of these kinds."""
    assert set(kinds) <= set(KINDS), f"The kinds of call are {KINDS}."

    def mark(function):
        function.kinds = kinds
        return function

    return mark


def edit_source(old, new, file="model.py"):
    """Replace text in each model that has it in `file`."""

    def mutate(model):
        source = model.files.get(file, b"")
        text = (source.read_bytes() if isinstance(source, Path) else source).decode()
        if old not in text:
            return model
        return replace(model, files={**model.files, file: text.replace(old, new).encode()})

    return mutate


def fault_files():
    names = sorted(module.name for module in pkgutil.iter_modules(areas.__path__))
    return {name: fault_file(name) for name in names}


def fault_file(name):
    return import_module(f"{areas.__name__}.{name}")


def rounds(faults):
    """A check runs once in a run, so its second fault goes into a second one."""
    earlier, by_round = Counter(), defaultdict(list)
    for fault in faults:
        by_round[earlier[fault.check]].append(fault)
        earlier[fault.check] += 1
    return list(by_round.values())
