"""Whole reports, put together without servers."""

import numpy as np

from pytest_servecheck.core.settings import Settings
from pytest_servecheck.gate.comparing import compare_reports
from pytest_servecheck.report.failure import FailureText
from pytest_servecheck.report.folder import write_report
from pytest_servecheck.report.reading import StoredReport
from pytest_servecheck.report.records import Report, TargetRecord
from tests.gate.recorded import answers, check

# Text that means something in HTML, in Markdown, to a shell or to a terminal.
AWKWARD = (
    "</script><img src=x> <!-- **a** `b` ``c [d](e) @team #12 GH-3 www.example.com "
    "https://example.com f@example.com a|b\\|c &amp; :tada: $(date) it's é\x1b[31m\n# h"
)


def failure(rule="tensors.a", case="", symptom="HTTP 500", outcome="failed", said="It broke."):
    heading = f"{outcome.upper()} {rule}{':' * bool(case)}{case}: It holds."
    repeat = ["pytest", "--servecheck-replay=saved.json"]
    text = FailureText(
        heading, "triton", said, evidence="POST /v2", log=f"E1 {said}", repeat=repeat
    )
    return check(outcome, symptom, rule, case=case, message=str(text))


def plain_report(spec="a", *results, facts=None, **fields):
    return matrix_report({spec: results or [check()]}, facts, **fields)


def matrix_report(by_target, facts=None, **fields):
    facts = {"server": "triton", "version": "2.51.0", "device": "cpu", **(facts or {})}
    targets = [
        TargetRecord(
            spec=spec,
            runs=spec,
            command=["pytest", "--servecheck", f"--servecheck-target={spec}"],
            **facts,
        )
        for spec in by_target
    ]
    results = [
        r.model_copy(update={"target": spec}) for spec, own in by_target.items() for r in own
    ]
    passed = not fields.get("problems") and all(each.outcome != "failed" for each in results)
    fields = {"servecheck": "0.1.0", "created": "2026-01-02T03:04:05+00:00", **fields}
    return Report(**{"problems": [], "passed": passed, **fields}, targets=targets, results=results)


def gate_report(folder, old, new, **settings):
    """Saved tensors are looked for in `folder / "recordings"`."""
    sides = ((StoredReport(each, folder / "report.json"), "") for each in (old, new))
    return compare_reports(*sides, Settings.model_validate(settings))


def outputs(folder, model, scale=1.0, **recorded):
    result = answers(folder / "recordings", np.linspace(1, 2, 50, dtype="f4") * scale, **recorded)
    return result.model_copy(update={"case": model, "model": model})


def store(folder, report, recordings=()):
    folder.mkdir(parents=True, exist_ok=True)
    write_report(report, folder, recordings)
    return folder


def large_report(targets=20, rules=200, cases=5):
    """On each target, another few checks fail."""
    passes = [check(rule=f"tensors.r{r}", case=f"c{c}") for r in range(rules) for c in range(cases)]
    return matrix_report(
        {
            f"triton:t{t}": [
                failure(each.rule, each.case, said=f"Fault {t}-{n}.") if n % 331 == 40 + t else each
                for n, each in enumerate(passes)
            ]
            for t in range(targets)
        }
    )
