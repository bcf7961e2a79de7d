"""What the report of one shard holds, so that the shards of a run can be merged."""

from __future__ import annotations

# A hash of each thing that all machines of one run must have alike, by its name.
Identity = dict[str, str]


def differing_parts(one: Identity, other: Identity) -> str:
    return " and ".join(part for part in {**one, **other} if one.get(part) != other.get(part))
