"""The data from which the page's script draws the matrix."""

from __future__ import annotations

import json
from collections import defaultdict

from pytest_servecheck.core.text import printable
from pytest_servecheck.report.differences import compare_rules
from pytest_servecheck.report.failure import split_message, statement_of
from pytest_servecheck.report.records import Report, Result, TargetRecord
from pytest_servecheck.report.verdict_text import with_reason


def matrix_data(report: Report) -> str:
    """JSON that is safe inside a script element. A check has a cell, or null, for each target."""
    columns = {target.spec: index for index, target in enumerate(report.targets)}
    changes = {
        (verdict.target, each.rule, each.case): with_reason(each)
        for verdict in report.verdicts
        for each in (*verdict.blocking, *verdict.accepted, *verdict.fixed, *verdict.still_failing)
    }
    cases: defaultdict[str, dict[str, list[object]]] = defaultdict(dict)
    for result in report.results:
        column = columns[result.target]
        change = changes.get((result.target, result.rule, result.case), "")
        cells = cases[result.rule].setdefault(result.case, [None] * len(columns))
        cells[column] = _cell(result, report.targets[column], change)
    document = {
        "targets": [
            {"spec": printable(each.spec), "baseline": each.is_baseline} for each in report.targets
        ],
        "rules": [
            {
                "id": printable(row.rule),
                "checks": [
                    {"case": printable(case), "cells": cells}
                    for case, cells in cases[row.rule].items()
                ],
            }
            for row in compare_rules(report)
        ],
    }
    return json.dumps(document, separators=(",", ":")).replace("<", r"\u003c")


def _cell(result: Result, target: TargetRecord, change: str) -> dict[str, object]:
    _, told = split_message(result)
    # A failure's own command may also replay a saved input.
    repeat = told.pop("Repeat", "") or (target.repeat(result.selector) if target.command else "")
    fields = {
        "Change": change,
        "Model": result.model and result.model + " (on a hosted backend)" * result.hosted,
        "Moved from the GPU to the CPU": ", ".join(result.moved_to_cpu),
        "Symptom": result.symptom,
        "Seen": result.seen,
        **told,
        "Warnings": "\n".join(result.warnings),
    }
    cell = {
        "outcome": result.outcome.value,
        "change": result.change,
        "blocks": result.blocks,
        "text": printable(statement_of(result)),
        "fields": {label: printable(text) for label, text in fields.items() if text},
        "repeat": printable(repeat),
    }
    return {key: value for key, value in cell.items() if value}
