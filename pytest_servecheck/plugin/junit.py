"""Each check's properties in `--junitxml`."""

from __future__ import annotations

import pytest

from pytest_servecheck.report.records import Result


class JunitProperties:
    """Lives in the controller, which alone knows what a gate made of a result."""

    def __init__(self) -> None:
        self._of_gate: dict[str, dict[str, str]] = {}

    def add(self, result: Result, report: pytest.TestReport) -> None:
        """To each phase's report: pytest reads them from the last, and the gate marks another."""
        if "result" in (notes := getattr(report, "servecheck", {})):
            self._of_gate[report.nodeid] = notes.get("gate", {})
        properties = {
            "rule": result.rule,
            "case": result.case,
            "model": result.model,
            "target": result.target,
            "outcome": result.outcome.value,
            **self._of_gate.get(report.nodeid, {}),
        }
        report.user_properties += [(name, text) for name, text in properties.items() if text]
