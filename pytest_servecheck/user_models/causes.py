"""Name the cause of a failure from the server's words, its log and the model's files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from pytest_servecheck.core.defect import Defect
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.core.text import shorten
from pytest_servecheck.diagnosis.explanation import UNKNOWN, explain
from pytest_servecheck.diagnosis.setup import release_of, setup_of
from pytest_servecheck.harness.server import Server
from pytest_servecheck.servers.base import server_kind
from pytest_servecheck.servers.triton.releases import Release, find_release

CRASH = "model.crash"
# Errors in how the server moves tensors, as against a model that turns an input down.
_HANDLING = (CRASH, "model.dlpack", "model.numpy-2", "model.shared-memory")
# The rule of the zoo whose known defects show in a user's model by these words.
_ZOO_RULES = {
    "DLPack tensor is not contiguous": "dlpack.empty-accepted",
    "Dtype is invalid": "dlpack.bfloat16",
}
_TRACEBACK = re.compile(
    r"(?P<error>\b\w+(?:Error|Exception)\b: [^\n]*)(?s:.*?)\nAt:\n(?P<frames>(?: +.*\n?)+)"
)
_FRAME = re.compile(r"(?m)^ +(?P<file>/.*)\((?P<line>\d+)\): \w+")
_SHOWN = 5


def release_running(server: Server) -> Release | None:
    return release_of(server.target) or find_release(server.version)


def server_fault(said: str) -> str | None:
    """The kind of fault that an error shows, if it is more than a refusal."""
    return next((each.rule for each in explain(said) if each.rule in _HANDLING), None)


def find_causes(
    texts: Sequence[str], server: Server, folder: Path | None, inputs: Tensors | None = None
) -> list[Finding]:
    """From the first of `texts` that shows one. None is better than a guess."""
    for text in filter(str.strip, texts):
        found = explain(text, folder, inputs, release_running(server), setup_of(server.target))
        if known := [each for each in found if each.rule != UNKNOWN and each.severity == "error"]:
            return known
    return []


def attach(failure: CheckFailed, findings: Sequence[Finding]) -> CheckFailed:
    shown = findings[:_SHOWN]
    more = [f"And {len(findings) - _SHOWN} more: see `servecheck inspect`."] * (
        len(findings) > _SHOWN
    )
    if shown:
        failure.cause = _lines([*(each.cause for each in shown), *more])
    # A finding quotes the error, which the evidence has already.
    told = " ".join(failure.evidence.split())
    lines = (line for each in shown for line in each.evidence.splitlines())
    news = [line for line in lines if " ".join(line.split()).strip(".")[:80] not in told]
    failure.evidence = _lines([failure.evidence, *news])
    # Advice to run these very checks is of no use here.
    fixes = [line for each in shown for line in each.fix.splitlines()]
    failure.fix = (
        _lines([line for line in fixes if "pytest --servecheck" not in line]) or failure.fix
    )
    return failure


def raised_in_code(said: str, name: str) -> str:
    """Where a Python model's own code raised the error, if the server passed that on."""
    if not (traceback := _TRACEBACK.search(said)):
        return ""
    frames = list(_FRAME.finditer(traceback["frames"]))
    own = next((frame for frame in frames if f"/{name}/" in frame["file"]), None)
    place = f" at {name}/{own['file'].rpartition(f'/{name}/')[2]}:{own['line']}" if own else ""
    return f"The model's code raised {shorten(traceback['error'], 200)}{place}."


def defect_behind(said: str, server: Server) -> Defect | None:
    rules = [rule for words, rule in _ZOO_RULES.items() if words in said]
    defects = server_kind(server.target.server).defects() if rules else ()
    return next(
        (
            defect
            for defect in defects
            if defect.rule in rules and defect.covers(server.version, defect.rule, defect.cases[0])
        ),
        None,
    )


def _lines(texts: Sequence[str]) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))
