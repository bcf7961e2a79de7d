"""Name the cause of a failure from the server's words, its log and the model's files."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_servecheck.core.finding import Finding
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.diagnosis.explanation import explain
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.diagnosis.lines import LineReader
from pytest_servecheck.diagnosis.phases import is_behind
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.diagnosis.subject import Setup, Subject
from pytest_servecheck.diagnosis.tracebacks import raised_in
from pytest_servecheck.harness.pool import ServerDied
from pytest_servecheck.harness.repository import LoadRefused
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.http import url_segment
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.user_models.bad_responses import undecodable
from pytest_servecheck.user_models.calls import Refusal
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.fitting_traps import of_the_outputs
from pytest_servecheck.user_models.further_causes import known_causes, sharpened

CRASH = "model.crash"
# Errors in how the server moves tensors, as against a model that turns an input down.
_HANDLING = (CRASH, "model.dlpack", "model.numpy-2", "model.shared-memory")
# With these causes, the check's own advice on its input still stands.
_ABOUT_THE_INPUT = (CRASH, "model.python-code", "model.request")
_COPY = re.compile(r"/\S*servecheck-run-\S*?/models/")
SAMPLE_ADVICE = "If it needs real data, give it a sample in pyproject.toml:"
# A finding with such words allows that the input is at fault.
_OF_THE_INPUT = re.compile(r"input that it was given|request's data|\bSend (?!them|it through)")
_UNDECLARED = ("missing output", "wrong datatype")
_IN_A_REQUEST = "Failed to process the request(s)"
_OR_THE_INPUT = ", or the input that it was given"
_RECENT_LOG = 200_000
_SHOWN = 5


def server_fault(said: str) -> str | None:
    """The kind of fault that an error shows, if it is more than a refusal."""
    return next((each.rule for each in explain(said) if each.rule in _HANDLING), None)


def setup_running(server: Server) -> Setup:
    return setup_of(server.target, server.stack, server.version)


def stack_faults(server: Server, model: UserModel) -> list[Finding]:
    """What the files cannot show: the packages that the server itself has."""
    if model.folder is None:
        return []
    subject = Subject(model.folder, setup_running(server))
    in_python = model.runtime in ("python", *server.spec.hosted)
    return list(
        inspector_named(server.target.server).check_stack(subject, runs_in_python=in_python)
    )


def said_by(failure: CheckFailed) -> str:
    """The server's own words, where it had any."""
    return failure.said if isinstance(failure, Refusal | LoadRefused) else ""


def diagnose(
    failure: CheckFailed, server: Server, log: str, group: Sequence[UserModel]
) -> list[Finding]:
    """Put the cause into a failure of the last model of `group`, which may call the others."""
    if failure.symptom == "malformed reply":
        findings = [each for model in group for each in stack_faults(server, model)]
        if not (findings or failure.cause):
            failure.fix = ""
            attach(failure, [undecodable(failure.observed)])
        attach(failure, findings)
        return findings
    if failure.symptom in _UNDECLARED and (folder := group[-1].folder):
        names = [line.split()[0] for line in failure.observed.splitlines() if line.strip()]
        attach(failure, of_the_outputs(names, folder, setup_running(server)))
    if not isinstance(failure, Refusal | LoadRefused | NoReply | ServerDied):
        return []
    if isinstance(failure, NoReply) and failure.log_from:
        log = server.launcher.log(failure.log_from)
    said = said_by(failure)
    refused = failure.model if isinstance(failure, LoadRefused) else None
    suspects = (each for each in group if each.name == refused or f"/{each.name}/" in said)
    culprit = next(suspects, group[-1])
    # The log has the errors of earlier requests too, so it counts only where the reply says little.
    text = f"{log}\n{said}" if refused or not said else _with_traceback(said, log, server)
    inputs = failure.inputs if isinstance(failure, Refusal) else None
    setup = setup_running(server)
    findings = known_causes(text, culprit.folder, inputs, setup)
    if not failure.cause or findings or inputs is not None:
        findings = sharpened(findings, said, log[-_RECENT_LOG:], culprit.folder, inputs, setup)
    if failure.symptom == "out of memory":
        findings = []
    ending = failure.cause if isinstance(failure, ServerDied) else ""
    attach(failure, findings)
    failure.cause = _lines([ending, failure.cause])
    if (escaped := url_segment(culprit.name)) != culprit.name and escaped in said:
        failure.cause = "Its name has to be escaped in a URL, and the server does not undo that."
        failure.fix = "Rename the model, with only ASCII letters, digits, '.', '_' and '-'."
    is_load = bool(refused) or "/load" in failure.evidence.partition("\n")[0]
    if is_load and _IN_A_REQUEST in text:
        failure.cause = _lines([failure.cause, "That was in a warm-up request, during the load."])
        failure.fix = _lines([failure.fix, "Give the warm-up data that the model takes."])
    elif is_load:
        failure.fix = failure.fix.replace(_OR_THE_INPUT, "")
    if failure.symptom == "hang":
        failure.fix = failure.fix or "If it is only slow, raise the model's 'request-timeout'."
    # The server reads a copy, whose path would only mislead.
    failure.cause, failure.evidence = _COPY.sub("", failure.cause), _COPY.sub("", failure.evidence)
    return findings


def attach(failure: CheckFailed, findings: Sequence[Finding]) -> CheckFailed:
    if not findings:
        return failure
    shown, hidden = findings[:_SHOWN], len(findings) - _SHOWN
    more = f"And {hidden} more, which `servecheck inspect` lists." if hidden > 0 else ""
    failure.cause = _lines([*(each.cause for each in shown), more])
    told = " ".join(failure.evidence.split())
    lines = (line for each in shown for line in each.evidence.splitlines())
    failure.evidence = _lines([failure.evidence, *(n for n in lines if not _is_told(n, told))])
    # Advice to run these very checks is of no use here.
    fixes = [n for each in shown for n in each.fix.splitlines() if "pytest --servecheck" not in n]
    if failure.fix and all(_leaves_standing(failure.fix, each) for each in shown):
        fixes.append(failure.fix)
    failure.fix = _lines(fixes) or failure.fix
    return failure


def _leaves_standing(advice: str, finding: Finding) -> bool:
    if finding.rule == "model.python-code" and advice.startswith(SAMPLE_ADVICE):
        return bool(_OF_THE_INPUT.search(f"{finding.cause} {finding.fix}"))
    return finding.rule in _ABOUT_THE_INPUT


def _is_told(line: str, told: str) -> bool:
    """A finding quotes the error, from the reply or from the log."""
    text = re.sub(r"\.\.\. \(\d+ characters\)$", "", " ".join(line.split())).strip('".')
    return text[-60:] in told


def _with_traceback(said: str, log: str, server: Server) -> str:
    """Some servers reply with the error's last line or less, and only log its traceback."""
    lines = LineReader([inspector_named(server.target.server)])
    for raised in reversed(raised_in(log[-_RECENT_LOG:], lines.server_code)):
        if is_behind(said, raised.text, raised.reason or raised.error):
            return f"{raised.text}\n{said}"
    return said


def _lines(texts: Sequence[str]) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))
