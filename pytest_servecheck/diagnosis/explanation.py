"""Turn a server's log, or a client's error, into cause, evidence and fix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pytest_servecheck.core.finding import Finding
from pytest_servecheck.diagnosis.case import Case, finding_of, quoted
from pytest_servecheck.diagnosis.deductions import DEDUCTIONS, crash_in_re2
from pytest_servecheck.diagnosis.inspection import existing
from pytest_servecheck.diagnosis.request import Request, read_request
from pytest_servecheck.diagnosis.scan import Sighting, model_named_in, scan_log
from pytest_servecheck.diagnosis.setup import Setup
from pytest_servecheck.servers.triton.releases import Release, find_release

# The rule of a finding that names no cause.
UNKNOWN = "model.unknown-cause"

# Their deductions use the files in their own way.
_JOINED_ALREADY = ("tensorflow-op", "transpose-rank", "input-rank")
_NO_TARGET = Setup()


def explain(
    log: str | Iterable[str],
    models: Path | None = None,
    request: Path | Request | None = None,
    release: Release | None = None,
    setup: Setup = _NO_TARGET,
) -> list[Finding]:
    """At least one finding. Where no cause shows, it has the rule `UNKNOWN`.

    `log` is text, or its lines. `models` is a repository or one model. `request` is a JSON file,
    its parsed body, or arrays by input name. `release` is taken from the log if it is not given.
    """
    models = existing(models) if models else None
    body = read_request(request) if isinstance(request, Path) else request
    scan = scan_log(log)
    case = Case(
        scan, models, body, release or find_release(scan.value("release", "release")), setup
    )
    sightings = [each for group in scan.sightings.values() for each in group if each.symptom.rule]
    findings = crash_in_re2(case)
    for sighting in sightings:
        if not sighting.symptom.secondary:
            findings += _explain_sighting(sighting, case)
    for sighting in sightings:
        if sighting.symptom.secondary and not _is_explained(sighting, findings):
            findings += _explain_sighting(sighting, case)
    findings = _merged(findings)
    for failure in (*scan.all("load-failure"), *scan.all("poll-failure")):
        if not _is_explained(failure, findings):
            findings += _explain_failed_load(failure, case)
    return findings or [_unknown(scan.first_error, case)]


def _explain_sighting(sighting: Sighting, case: Case) -> list[Finding]:
    deduce = DEDUCTIONS.get(sighting.symptom.name)
    finding = deduce(sighting, case) if deduce else finding_of(sighting)
    if sighting.symptom.name in _JOINED_ALREADY:
        return [finding]
    related = [each for each in case.in_files(finding.model) if each.rule == finding.rule]
    # Of several faults of that kind, only those about the thing that the log names are its cause.
    names = [sighting.values.get(key) for key in ("blob", "tensor", "module", "variable", "path")]
    if name := next(filter(None, names), None):
        stem = PurePosixPath(name).name if "path" in sighting.values else name
        related = [each for each in related if stem in each.cause + each.evidence]
    elif finding.model is None and len({each.model for each in related}) > 1:
        related = []
    if not related:
        return [finding]
    if sighting.symptom.name == "paddle-file":
        return [
            replace(
                each,
                cause=f"{finding.cause} {each.cause}",
                evidence=f"{finding.evidence}\n{each.evidence}",
                fix=f"{finding.fix} {each.fix}",
            )
            for each in related
        ]
    return [_with_log(each, finding.evidence) for each in related]


def _explain_failed_load(failure: Sighting, case: Case) -> list[Finding]:
    """The log says only that a load failed. An error in the model's files is a reason."""
    errors = [each for each in case.in_files(failure.model) if each.severity == "error"]
    if not errors and case.models and case.setup.server is None:
        # This is Triton's log, so what is a fault on Triton counts.
        on_triton = replace(case, setup=replace(case.setup, server="triton"), _inspected={})
        is_triton = "Loading servable" not in failure.line
        errors = [
            each
            for each in on_triton.in_files(failure.model)
            if is_triton and each.severity == "error"
        ]
    if errors:
        likely = [replace(each, cause=f"Likely, from the files: {each.cause}") for each in errors]
        return [_with_log(each, quoted(failure.line)) for each in likely]
    if failure.symptom.name == "poll-failure":
        fix = (
            "Triton refused the config or the layout, and says why only in its own log. Explain "
            "that log, or add --models=DIR."
        )
        return [replace(_unknown(failure.line, case), fix=fix)]
    # The first error is nearer the cause, unless it is about something else.
    first = case.scan.first_error
    only_fault = not any(
        each.symptom.rule for group in case.scan.sightings.values() for each in group
    )
    line = (
        first
        if first and only_fault and model_named_in(first) in (None, failure.model)
        else failure.line
    )
    finding = replace(_unknown(line, case), model=failure.model)
    if line != failure.line:
        return [replace(finding, evidence=f"{finding.evidence}\n{quoted(failure.line)}")]
    return [finding]


def _is_explained(sighting: Sighting, findings: list[Finding]) -> bool:
    """A finding that names no model may be about any."""
    return any(
        None in (each.model, sighting.model) or each.model == sighting.model for each in findings
    )


def _with_log(finding: Finding, evidence: str) -> Finding:
    return replace(finding, severity="error", evidence=f"{evidence}\n{finding.evidence}")


def _merged(findings: list[Finding]) -> list[Finding]:
    """A server repeats an error, and names the model only some of the time."""
    named = {each.cause for each in findings if each.model}
    unique: dict[tuple[str | None, str], Finding] = {}
    for each in findings:
        if each.model or each.cause not in named:
            unique.setdefault((each.model, each.cause), each)
    return list(unique.values())


def _unknown(line: str, case: Case) -> Finding:
    line = line or next((each.line for each in case.scan.all("signal")), "")
    fix = "Start the server with --log-verbose=1, and look at the lines before this one."
    if not line:
        cause = "The cause is unknown: no line of the log looks like an error. This is its last."
        return Finding(UNKNOWN, "warning", None, cause, quoted(case.scan.last_line), fix)
    cause = "The cause is unknown: no known message matches. This is the first error."
    return Finding(UNKNOWN, "error", model_named_in(line), cause, quoted(line), fix)
