"""A line for each model's figures under load."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_servecheck.report.records import Result

UNDER_LOAD = "Under load"


def under_load_lines(results: Iterable[Result], where: str = "") -> list[str]:
    """Of one target, which `where` may name."""
    measured = ((each.case, each.stress or each.speed) for each in results)
    return [f"{case}{where}: {figures.sentence()}" for case, figures in measured if figures]
