"""What a check requires of a server, and who says so."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

AREAS = ("protocol", "loading", "tensors", "ops", "batching", "dlpack", "lifecycle", "model")

# What a check does to a server. A running server gets only "none" unless its owner allows more.
Risk = Literal["none", "load", "malformed"]


# The API that a check speaks, unless it names another: the Open Inference Protocol.
OIP = "oip"


@dataclass(frozen=True)
class Rule:
    id: str
    statement: str
    source: str
    needs: tuple[str, ...] = ()
    risk: Risk = "malformed"
    api: str = OIP

    @property
    def area(self) -> str:
        return area_of(self.id)

    def rests_on(self, documents: Iterable[str]) -> bool:
        """Whether one of its sources starts as one of these does.

        An RFC beside another source only says how to refuse, so it counts when it stands alone.
        """
        sources = [each.strip() for each in self.source.split(";")]
        specific = [each for each in sources if not each.startswith("RFC ")]
        return not specific or any(each.startswith(tuple(documents)) for each in specific)


def area_of(rule_id: str) -> str:
    return rule_id.partition(".")[0]
