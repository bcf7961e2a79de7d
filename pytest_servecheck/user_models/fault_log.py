"""One failure for one fault: what has been reported, and what merely follows from it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

FILES, LOADS, ANSWERS = "model.files", "model.loads", "model.answers"

# A failure of the key's rule is to be expected once one of these has failed.
_FOLLOWS = {
    "model.expected": ("model.repeatable",),
    "model.reference": ("model.repeatable",),
    "model.batch-rows": ("model.batch-axis",),
    "model.concurrent": ("model.batch-axis", "model.batch-rows"),
    "model.stress": (
        "model.batch-axis",
        "model.batch-rows",
        "model.concurrent",
        "model.carry-over",
    ),
    "model.largest-request": ("model.batch-axis",),
}


@dataclass(frozen=True)
class Fault:
    rule: str
    model: str
    version: str
    # The server's error, where there was one.
    said: str = ""
    # The rules of the findings that name its cause.
    kinds: Collection[str] = ()

    @property
    def selector(self) -> str:
        return f"{self.rule}:{self.model}{f'/{self.version}' if self.version else ''}"


class FaultLog:
    def __init__(self) -> None:
        self._reported: defaultdict[str, list[Fault]] = defaultdict(list)
        # Why nothing more can be asked of a model, by its name and version. None: every version.
        self._blocked: dict[tuple[str, str | None], str] = {}

    def report(self, fault: Fault) -> None:
        self._reported[fault.model].append(fault)

    def source_of(self, fault: Fault, dependencies: Iterable[str]) -> Fault | None:
        """The reported fault that this one likely repeats."""
        for earlier in self._reported[fault.model]:
            if earlier.rule == FILES:
                if fault.rule == LOADS or set(earlier.kinds) & set(fault.kinds):
                    return earlier
            elif earlier.version == fault.version and (
                earlier.rule in _FOLLOWS.get(fault.rule, ()) or _has_same_error(earlier, fault)
            ):
                return earlier
        for earlier in (each for name in dependencies for each in self._reported[name]):
            is_fatal = earlier.rule in (FILES, LOADS, ANSWERS) and fault.rule in (LOADS, ANSWERS)
            if is_fatal or earlier.rule == fault.rule != FILES:
                return earlier
        return None

    def block(self, model: str, version: str | None, reason: str) -> None:
        self._blocked[model, version] = reason

    def obstacle(self, model: str, version: str | None) -> str | None:
        return self._blocked.get((model, None)) or self._blocked.get((model, version))


def _has_same_error(one: Fault, other: Fault) -> bool:
    """Each server has its own paths and ids, and each request its own sizes."""
    first, second = (re.sub(r"\d+", "", fault.said).split() for fault in (one, other))
    return bool(first) and first == second
