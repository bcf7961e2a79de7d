"""The text of a failed check."""

from __future__ import annotations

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
