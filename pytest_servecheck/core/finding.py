"""A fault found in files or a log, with its cause and fix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    model: str | None
    cause: str
    evidence: str
    fix: str
