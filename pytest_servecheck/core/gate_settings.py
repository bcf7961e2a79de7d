"""What a gate is to let through, and what more it is to block."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field, FiniteFloat, StringConstraints, model_validator

from pytest_servecheck.core.table import Table

# Of latency and of throughput, where the user sets none.
DEFAULT_RATIO = 1.5

_Ratio = Annotated[FiniteFloat, Field(ge=1)]


class Acceptance(Table):
    """`[[tool.servecheck.accept]]`: a change that does not block."""

    # A rule's id, with or without its case. `*` stands for any text.
    rule: str | None = None
    model: str | None = None
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

    @model_validator(mode="after")
    def _refuse_to_accept_everything(self) -> Acceptance:
        if not (self.model or (self.rule or "").strip("*.:")):
            raise ValueError("name the rule or the model whose change is accepted")
        return self

    def covers(self, rule: str, case: str, model: str | None) -> bool:
        # A case may hold brackets, which are text here.
        pattern = (self.rule or "*").replace("[", "[[]")
        is_rule = fnmatchcase(rule, pattern) or fnmatchcase(f"{rule}:{case}", pattern)
        return is_rule and self.model in (None, model)

    def __str__(self) -> str:
        return " of the model ".join(filter(None, [self.rule or "any rule", self.model]))


class MaxRatio(Table):
    """The most that a model may cost on the candidate, as a multiple of the baseline's figure."""

    load: _Ratio | None = None
    latency: _Ratio | None = None
    # How many times lower it may be. Without it, that of `latency` holds.
    throughput: _Ratio | None = None
    memory: _Ratio | None = None
