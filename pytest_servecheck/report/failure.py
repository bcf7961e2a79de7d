"""The text of a failed check."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_servecheck.core.text import labelled, printable


@dataclass(frozen=True)
class FailureText:
    heading: str
    server: str
    observed: str
    cause: str = ""
    evidence: str = ""
    log: str = ""
    fix: str = ""
    source: str = ""
    repeat: Sequence[str] = ()

    def __str__(self) -> str:
        fields = [
            ("Server", self.server),
            ("Observed", self.observed),
            ("Cause", self.cause or "Unknown."),
            ("Evidence", self.evidence),
            ("Log", self.log),
            ("Fix", self.fix),
            ("Source", self.source),
            ("Repeat", shlex.join(self.repeat)),
        ]
        return f"{printable(self.heading)}\n{labelled(fields)}"


def with_cause(message: str, sentence: str) -> str:
    """A failure's text, with one more line in its cause, or in place of "Unknown."."""

    def extended(field: re.Match[str]) -> str:
        told = "" if field[1] == "Unknown." else field[1].replace(f"\n{' ' * 10}", "\n")
        return labelled([("Cause", f"{told}\n{sentence}".strip())])

    return re.sub(r"(?m)^Cause {5}(.*(?:\n {10}.*)*)", extended, message, count=1)
