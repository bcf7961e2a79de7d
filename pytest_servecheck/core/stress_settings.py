"""`[tool.servecheck.stress]`: the traffic that a model gets, and what must hold under it."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ByteSize, Field, FiniteFloat, StrictBool, model_validator

from pytest_servecheck.core.table import Seconds, Table

MOST_CALLERS = 256
DEFAULT_CALLERS = 8


def _duration(value: object) -> float:
    """A bare 50 that was meant as milliseconds would be a limit that nothing misses."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s)", str(value).strip())
    if not found:
        raise ValueError('write a time with its unit, as in "50ms" or "1.5s"')
    return float(found[1]) / (1000 if found[2] == "ms" else 1)


_Duration = Annotated[float, BeforeValidator(_duration), Field(gt=0)]
_PerSecond = Annotated[FiniteFloat, Field(gt=0)]


class StressSettings(Table):
    # 0 sends no such traffic.
    seconds: Annotated[float, Field(ge=0, le=86_400)] = 2
    callers: Annotated[int, Field(ge=1, le=MOST_CALLERS)] | None = None
    # Requests arrive this often a second, whether or not the earlier ones were answered.
    rate: Annotated[_PerSecond, Field(le=100_000)] | None = None
    max_p50: _Duration | None = None
    max_p95: _Duration | None = None
    max_p99: _Duration | None = None
    # Of a model that generates text: the p95 of the time to its first token.
    max_first_token: _Duration | None = None
    min_throughput: _PerSecond | None = None
    # The share of requests that a full queue may turn away.
    max_errors: Annotated[float, Field(ge=0, lt=1)] | None = None
    # Bytes for each request.
    max_leak: Annotated[ByteSize, Field(ge=0)] = ByteSize(1000)
    # Of a gate: whether both sides may be up at once, and how long an open question is measured.
    side_by_side: StrictBool | None = None
    decide_within: Seconds | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_a_time_or_a_switch(cls, table: Any) -> Any:
        if isinstance(table, bool):
            return {"seconds": cls.model_fields["seconds"].default * table}
        return {"seconds": table} if isinstance(table, int | float | str) else table

    @property
    def latency_limits(self) -> dict[str, float]:
        limits = {"p50": self.max_p50, "p95": self.max_p95, "p99": self.max_p99}
        limits["first_token_p95"] = self.max_first_token
        return {name: limit for name, limit in limits.items() if limit}

    @property
    def has_limits(self) -> bool:
        return bool(self.latency_limits or self.min_throughput) or self.max_errors is not None
