"""Turn a server's log, or a client's error, into cause, evidence and fix."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pytest_servecheck.core.finding import Finding
from pytest_servecheck.diagnosis.case import Case, finding_of, quoted
from pytest_servecheck.diagnosis.deductions import DEDUCTIONS, with_own_line
from pytest_servecheck.diagnosis.defects import defect_notes
from pytest_servecheck.diagnosis.inspection import existing
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.diagnosis.request import Request, read_request
from pytest_servecheck.diagnosis.scan import EXCEPTION, Scan, Sighting, in_words_of, scan_log
from pytest_servecheck.diagnosis.subject import NO_TARGET, Setup

# The rule of a finding that names no cause.
UNKNOWN = "model.unknown-cause"

# Their deductions use the files in their own way.
_JOINED_ALREADY = ("tensorflow-op", "transpose-rank", "input-rank", "matmul-rank")
# Faults that a model loads with, so they are no reason for a load that failed.
_LOADS_ANYWAY = (
    "model.batch-rows",
    "model.input-order",
    "model.numpy-2",
    "model.untracked-variable",
)
# What callers see once a load has failed, so it is no reason for that failure.
_OF_A_CALL = ("model.request", "model.connection", "model.overload")
_MOST_CAUSES = 5


def explain(
    log: str | Iterable[str],
    models: Path | None = None,
    request: Path | Request | None = None,
    setup: Setup = NO_TARGET,
) -> list[Finding]:
    """At least one finding. Where no cause shows, it has the rule `UNKNOWN`.

    `log` is text, or its lines. `models` is a repository or one model. `request` is a JSON file,
    its parsed body, or arrays by input name. The log may show the server and its release.
    """
    return explain_case(read_case(log, models, request, setup))


def read_case(
    log: str | Iterable[str], models: Path | None, request: Path | Request | None, setup: Setup
) -> Case:
    models = existing(models) if models else None
    body = read_request(request) if isinstance(request, Path) else request
    scan = scan_log(log, [inspector_named(setup.server)] if setup.server else [])
    return Case(scan, models, body, _with_release(setup, scan))


def explain_case(case: Case) -> list[Finding]:
    scan, findings = case.scan, list(case.inspector.check_log(case))
    for sighting in sorted(scan.faults(), key=_rank):
        if _is_of_a_call(sighting) and sighting.model is None and scan.failed_loads():
            continue
        if not (sighting.symptom.secondary and _is_explained(sighting, findings, case)):
            findings = _merged([*findings, *_explain_sighting(sighting, case)])
    for failure in scan.failed_loads():
        if not _is_explained(failure, findings, case):
            findings += _explain_failed_load(failure, case)
    return findings or [_unknown(scan.first_error, case)]


def cause_and_fix(text: str, setup: Setup) -> tuple[str, str]:
    """For a failure of the suite's. Both are empty where the text shows no cause."""
    known = [each for each in explain(text, setup=setup) if each.rule != UNKNOWN]
    # Advice to run the suite is of no use here.
    fixes = [line for each in known[:_MOST_CAUSES] for line in each.fix.splitlines()]
    fixes = [line for line in fixes if "pytest --servecheck" not in line]
    return _once_each(each.cause for each in known[:_MOST_CAUSES]), _once_each(fixes)


def _rank(sighting: Sighting) -> tuple[bool, bool, bool]:
    """What is not secondary comes first. Of the rest, a line of the user's says the most."""
    symptom = sighting.symptom
    is_vague = symptom.secondary and symptom.name != EXCEPTION
    return symptom.secondary, is_vague, _is_of_a_call(sighting)


def _is_of_a_call(sighting: Sighting) -> bool:
    return sighting.symptom.secondary and sighting.symptom.rule in _OF_A_CALL


def _with_release(setup: Setup, scan: Scan) -> Setup:
    """A server's clue called `release` has a group of that name."""
    for banner in [] if setup.release else scan.all("release")[:1]:
        server = banner.symptom.owner
        if server and (release := server.release_called(banner.values["release"])):
            return replace(setup, server=server.name, release=release)
    return setup


def _explain_sighting(sighting: Sighting, case: Case) -> list[Finding]:
    server = sighting.symptom.owner or case.inspector
    sighting = replace(sighting, symptom=in_words_of(server, sighting.symptom))
    deduce = {**DEDUCTIONS, **server.deductions()}.get(sighting.symptom.name)
    finding = deduce(sighting, case) if deduce else finding_of(sighting)
    notes = defect_notes(sighting, case.setup)
    return [
        with_own_line(replace(each, cause=_once_each([each.cause, *notes])), sighting, case)
        for each in _with_files(finding, sighting, case)
    ]


def _with_files(finding: Finding, sighting: Sighting, case: Case) -> list[Finding]:
    """What the log says, and what the files show of the same kind of fault."""
    if sighting.symptom.name in _JOINED_ALREADY:
        return [finding]
    related = [each for each in case.in_files(finding.model) if each.rule == finding.rule]
    if name := _named_thing(sighting):
        word = re.compile(rf"(?:'|/){re.escape(name)}(?:'|(?= is | has | cannot | starts ))")
        related = [each for each in related if word.search(each.cause)]
    else:
        related = [each for each in related if each.severity == "error"]
    if not related or len({each.model for each in related}) > 1:
        return [finding]
    if name and sighting.symptom.name != "paddle-file":
        return [_with_log(each, finding.evidence) for each in related]
    # The files may have further faults of this kind, so the log's own cause stays.
    causes = [finding.cause, *(f"The files show: {each.cause}" for each in related)]
    fixes = [finding.fix] * bool(name) + [each.fix for each in related]
    return [
        replace(
            finding,
            model=finding.model or related[0].model,
            cause=_once_each(causes),
            evidence=_once_each(each.evidence for each in (finding, *related)),
            fix=_once_each(fixes),
        )
    ]


def _named_thing(sighting: Sighting) -> str:
    values = sighting.values
    if "path" in values:
        return PurePosixPath(values["path"].replace("\\", "/")).name
    return next(filter(None, map(values.get, ("blob", "tensor", "module", "variable"))), "")


def _explain_failed_load(failure: Sighting, case: Case) -> list[Finding]:
    """No known message says why a load failed. An error in the model's files is a reason."""
    # What is a fault on the server that wrote this line counts.
    server = failure.symptom.owner or case.inspector
    on_server = case if case.setup.server else case.on_server(server.name)
    is_placed = failure.model or len(case.folders(None)) == 1
    errors = [
        replace(each, cause=f"Likely, from the files: {each.cause}")
        for each in (on_server.in_files(failure.model) if is_placed else ())
        if each.severity == "error" and each.rule not in _LOADS_ANYWAY
    ]
    if errors:
        return [_with_log(each, quoted(failure.line)) for each in errors]
    finding = replace(_unknown(failure.line, on_server), model=failure.model)
    for clue in case.scan.failed_loads():
        if clue.symptom.fix and any(each in failure.line for each in clue.symptom.anchors):
            return [replace(finding, fix=clue.symptom.fix)]
    # The first error is nearer the cause, unless it is about something else.
    first = case.scan.first_error
    is_alone = len(case.failed_models()) <= 1 and not case.scan.faults()
    if first and is_alone and case.scan.lines.model_named_in(first) in (None, failure.model):
        return [replace(finding, evidence=_once_each([quoted(first), finding.evidence]))]
    return [finding]


def _is_explained(sighting: Sighting, findings: list[Finding], case: Case) -> bool:
    """A finding that names no model is about the one that failed, if just one did."""
    if sighting.model is None:
        return bool(findings)
    owners = (sighting.model, None) if len(case.failed_models()) <= 1 else (sighting.model,)
    return any(each.model in owners for each in findings)


def _with_log(finding: Finding, evidence: str) -> Finding:
    return replace(finding, severity="error", evidence=f"{evidence}\n{finding.evidence}")


def _once_each(texts: Iterable[str]) -> str:
    return "\n".join(dict.fromkeys(texts))


def _merged(findings: list[Finding]) -> list[Finding]:
    """A server repeats an error, and names the model only some of the time."""
    named = {each.cause.partition("\n")[0] for each in findings if each.model}
    unique: dict[tuple[str | None, str], Finding] = {}
    for each in findings:
        if each.model or each.cause.partition("\n")[0] not in named:
            unique.setdefault((each.model, each.cause), each)
    return list(unique.values())


def _unknown(line: str, case: Case) -> Finding:
    line = line or next((each.line for each in case.scan.all("signal")), "")
    server = case.evident_inspector
    more = server.more_logging if server else "Name the server with --target to get its advice."
    fix = f"Look at the lines before this one. {more}".strip()
    if not line:
        cause = "The cause is unknown: no line of the log looks like an error. This is its last."
        return Finding(UNKNOWN, "warning", None, cause, quoted(case.scan.last_line), fix)
    for clue in case.scan.every():
        # Some errors are known to hide their reason, and where to look for it.
        if clue.symptom.cause and not clue.symptom.rule and clue.line == line:
            return replace(finding_of(clue), rule=UNKNOWN)
    cause = "The cause is unknown: no known message matches. This is the first error."
    return Finding(UNKNOWN, "error", case.scan.lines.model_named_in(line), cause, quoted(line), fix)
