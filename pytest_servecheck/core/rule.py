"""What a check requires of a server, and who says so."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

AREAS = (
    "protocol",
    "loading",
    "tensors",
    "ops",
    "batching",
    "dlpack",
    "lifecycle",
    "generation",
    "embeddings",
    "model",
)

# What a check does to a server. A running server gets only "none" unless its owner allows more.
Risk = Literal["none", "load", "malformed", "stress"]


# The API that a check speaks, unless it names another: the Open Inference Protocol.
OIP = "oip"
# That of the servers of text generation and embeddings.
TEXT_API = "openai-api"


@dataclass(frozen=True)
class Rule:
    id: str
    statement: str
    source: str
    needs: tuple[str, ...] = ()
    risk: Risk = "malformed"
    api: str = OIP
    # The documents that require it, which `ServerKind.follows` is held against.
    required_by: tuple[str, ...] = ()
    # The server that brought it. Empty for a rule of the suite.
    server: str = ""

    @property
    def area(self) -> str:
        return area_of(self.id)


def area_of(rule_id: str) -> str:
    return rule_id.partition(".")[0]


def in_order(areas: Iterable[str]) -> list[str]:
    """Each once, as they run. Those that a server brings come before the user's models."""
    given = set(areas)
    ordered = (*AREAS[:-1], *sorted(given - {*AREAS}), AREAS[-1])
    return [area for area in ordered if area in given]
