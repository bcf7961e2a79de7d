"""What a check requires of a server, and who says so."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

AREAS = ("protocol", "loading", "tensors", "ops", "batching", "dlpack", "lifecycle", "model")

# What a check does to a server. A running server gets only "none" unless its owner allows more.
Risk = Literal["none", "load", "malformed"]


@dataclass(frozen=True)
class Rule:
    id: str
    statement: str
    source: str
    needs: tuple[str, ...] = ()
    risk: Risk = "malformed"

    @property
    def area(self) -> str:
        return area_of(self.id)


def area_of(rule_id: str) -> str:
    return rule_id.partition(".")[0]
