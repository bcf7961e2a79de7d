"""A line for each model's figures under load."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from pytest_servecheck.report.records import Result

UNDER_LOAD = "Under load"


def under_load_lines(results: Iterable[Result], *, name_targets: bool = False) -> list[str]:
    said: defaultdict[str, list[str]] = defaultdict(list)
    for each in results:
        name = f"{each.case} on {each.target}" if name_targets else each.case
        if figures := each.stress or each.speed:
            said[name].append(figures.sentence())
    return [f"{name}: {sentence}" for name, own in said.items() for sentence in own]
