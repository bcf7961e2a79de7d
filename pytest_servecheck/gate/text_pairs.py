"""Go through two recordings of a text model side by side."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.core.text import shorten
from pytest_servecheck.report.request_records import ByRequest, ShownRequest
from pytest_servecheck.report.text_log import Exchange, read_exchanges
from pytest_servecheck.user_models.measures import word_diff

_WORST = 5


@dataclass
class Pairs:
    """Both sides got their requests in one order, so neither is held in memory."""

    old: Path
    new: Path
    # Known once it has been gone through: the first request that only one side got.
    only_old: str = ""
    only_new: str = ""

    def __iter__(self) -> Iterator[tuple[Exchange, Exchange]]:
        before = read_exchanges(self.old)
        for new in read_exchanges(self.new):
            for old in before:
                if old.request == new.request:
                    yield old, new
                    break
                self.only_old = self.only_old or old.origin
            else:
                self.only_new = new.origin
                return
        self.only_old = self.only_old or next((each.origin for each in before), "")


@dataclass
class Changes:
    """The requests whose answers changed, of which only the worst are kept."""

    is_private: bool
    compared: int = 0
    changed: int = 0
    _worst: list[tuple[float, ShownRequest]] = field(default_factory=list)

    def add(self, old: Exchange, new: Exchange, size: float, differences: list[str]) -> None:
        self.compared += 1
        if not differences:
            return
        self.changed += 1
        shown = ShownRequest(
            origin=new.origin, is_sample=new.is_sample, difference="; ".join(differences)
        )
        if not self.is_private:
            shown.inputs = shorten(json.dumps(new.request, ensure_ascii=False), 200)
            shown.old, shown.new = (
                shorten(repr(e.answer), 200) * bool(e.answer) for e in (old, new)
            )
            if old.answer and new.answer:
                sides = ([each.answer.encode(errors="replace")] for each in (old, new))
                shown.diff = shorten(word_diff(*sides))
        self._worst = sorted([*self._worst, (size, shown)], key=lambda pair: -pair[0])[:_WORST]

    def summary(self, measures: list[str]) -> ByRequest:
        return ByRequest(
            against="baseline",
            compared=self.compared,
            changed=self.changed,
            measures=measures,
            worst=[shown for _, shown in self._worst],
        )
