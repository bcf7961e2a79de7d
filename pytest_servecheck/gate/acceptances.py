"""What the user's settings let through a gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_servecheck.core.gate_settings import Acceptance
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.report.gate_records import Difference
from pytest_servecheck.report.records import Result, is_about_one_model


class Acceptances:
    def __init__(self, entries: Sequence[Acceptance], models: Mapping[str, ModelSettings]) -> None:
        self._entries = entries
        self._models = models
        self._used: set[Acceptance] = set()

    def reason(self, said: Difference, *, by_name: bool = False, alias: str = "") -> str | None:
        """With `by_name`, only an entry that names the model counts. `alias` is a second case."""
        entries = [
            each
            for each in self._entries
            for case in (said.case, alias or said.case)
            if each.covers(said.rule, case, said.model)
            and (not by_name or each.model or (each.rule or "").partition(":")[2] == case)
        ]
        self._used.update(entries)
        return entries[0].reason if entries else None

    def waiver(self, result: Result) -> str | None:
        own = self._models.get(result.model or "") if is_about_one_model(result) else None
        return (own and own.waiver(result.rule)) or (result.message if result.waived else None)

    def usage(self) -> list[tuple[Acceptance, bool]]:
        """Each entry, with whether it has let anything through."""
        return [(each, each in self._used) for each in self._entries]
