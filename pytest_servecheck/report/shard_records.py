"""What the report of one shard holds, so that the shards of a run can be merged."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, Field

# A hash of each thing that all machines of one run must have alike, by its name.
Identity = dict[str, str]


def differing_parts(one: Identity, other: Identity) -> str:
    return " and ".join(part for part in {**one, **other} if one.get(part) != other.get(part))


class Activity(BaseModel):
    """What reached one target."""

    exercised: bool = False
    # The user's models that have to answer a request, and those that did.
    awaited: list[str] = []
    answered: list[str] = []


class Shard(BaseModel):
    number: Annotated[int, Field(ge=1)]
    count: Annotated[int, Field(ge=1)]
    # No check of it fails or blocks, which says nothing of the run.
    is_clean: bool
    identity: Identity
    # Why it can be no part of a verdict, such as a lost worker.
    doubts: list[str]
    # These are by spec. `places` has where each of its checks stands in the whole run.
    activity: dict[str, Activity]
    places: dict[str, dict[str, int]]
    # Of a gate. Only the release that wrote them reads them.
    findings: dict[str, Any] = {}

    def headline(self, has_job_passed: bool) -> str:
        state = "nothing" if has_job_passed else "something"
        return (
            f"NO VERDICT from {self} alone: {state} fails in it. "
            "Merge the shards with `servecheck report`."
        )

    def __str__(self) -> str:
        return f"shard {self.number} of {self.count}"
