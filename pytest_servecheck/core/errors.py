"""Faults that are not the server's: bad input, or a set-up that cannot be completed."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches


class ServecheckError(Exception):
    """A cause and the way out, shown without a traceback."""

    def __init__(self, cause: str, fix: str = "", evidence: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix
        self.evidence = evidence


class BadInput(ServecheckError):
    """An option, setting or file cannot be used as given."""


class SetupError(ServecheckError):
    """A server could not be installed, started or reached."""


def suggest(typed: str, choices: Iterable[str]) -> str:
    """The way out of a mistyped name: the nearest choice, or all of them."""
    known = sorted(choices)
    if near := get_close_matches(typed, known, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(known)}."


def meaning_of(
    said: str, table: Iterable[tuple[Iterable[str], str, str]]
) -> tuple[str, str] | None:
    """The cause and fix of the first row that has one of its signs, in lower case, in `said`."""
    lowered = said.lower()
    for signs, cause, fix in table:
        if any(sign in lowered for sign in signs):
            return cause, fix
    return None
