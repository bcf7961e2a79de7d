"""The text of a failed check."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import labelled, printable
from pytest_servecheck.report.records import Result

# As `core.text.labelled` lays a field out. Its later lines are indented, so they match no label.
_FIELD = re.compile(r"^(?=[A-Z][a-z]+ )([A-Za-z ]{9}) (.*(?:\n {10}.*)*)", re.MULTILINE)
# Python's own frames in the traceback of an import.
_IMPORT_FRAME = re.compile(r"(?m)^ *<frozen importlib\.\w+>\(\d+\): \w+ *\n")


@dataclass(frozen=True)
class FailureText:
    heading: str
    server: str
    observed: str
    cause: str = ""
    evidence: str = ""
    log: str = ""
    fix: str = ""
    source: str = ""
    repeat: Sequence[str] = ()

    def __str__(self) -> str:
        fields = [
            ("Server", self.server),
            ("Observed", self.observed),
            ("Cause", self.cause or "Unknown."),
            ("Evidence", _IMPORT_FRAME.sub("", self.evidence)),
            ("Log", _IMPORT_FRAME.sub("", self.log)),
            ("Fix", self.fix),
            ("Source", self.source),
            ("Repeat", shlex.join(self.repeat)),
        ]
        return f"{printable(self.heading)}\n{labelled(fields)}"


def split_message(result: Result) -> tuple[str, dict[str, str]]:
    """The heading of a failure and its fields by label. Any other message has no fields."""
    heading, _, rest = result.message.partition("\n")
    is_laid_out = heading.startswith(("FAILED ", "KNOWN ")) and not _FIELD.sub("", rest).strip()
    if not is_laid_out:
        return result.message, {}
    found = _FIELD.findall(rest)
    return heading, {label.strip(): text.replace(f"\n{' ' * 10}", "\n") for label, text in found}


def statement_of(result: Result) -> str:
    """What the rule demands, where the message says so. Otherwise, its heading or all of it."""
    heading, fields = split_message(result)
    return (fields and heading.partition(f"{printable(result.selector)}: ")[2]) or heading


def brief_of(result: Result, *, names_cause: bool = True) -> str:
    """A few words on how a check ended, for a line that only points to it."""
    if result.outcome not in (Outcome.FAILED, Outcome.KNOWN):
        is_passed = result.outcome is Outcome.PASSED
        return "it ends otherwise" if is_passed else _first_sentence(result.message)
    drifted = [each.output for each in result.drift if each.drifted]
    told = [f"{', '.join(drifted)} drifted"] * bool(drifted)
    if result.by_request and result.by_request.changed:
        told.append(result.by_request.headline)
    cause = _first_sentence(split_message(result)[1].get("Cause", ""))
    if names_cause and not told and not re.search(r"(?i)likely|^unknown|^$", cause):
        return cause
    return ", ".join(told) or result.symptom or "its set-up broke"


def _first_sentence(text: str) -> str:
    return text.partition("\n")[0].partition(". ")[0].rstrip(".")


def follows_from(result: Result, earlier: Result) -> bool:
    """It did not run, for the fault that `earlier`, a check of the same model, reports."""
    is_named = f"{earlier.selector} " in result.message or earlier.message.startswith(
        result.message
    )
    return result.outcome is Outcome.NOT_RUN and bool(result.message) and is_named


def with_change(result: Result, change: str) -> dict[str, str]:
    """A failure's fields, after as much of what a gate says of it as they do not say themselves."""
    fields = split_message(result)[1]
    said = [result.defect or "", *fields.get("Observed", "").split("\n")]
    said += fields.get("Cause", "").split("\n")
    for line in sorted(filter(None, (each.rstrip(".") for each in said)), key=len, reverse=True):
        change = re.sub(rf"(^ *|(?<=\.) |: ){re.escape(line)}(\.|$)", _close_sentence, change)
    return {"Change": change.strip(), **fields} if change.strip() else fields


def _close_sentence(cut: re.Match[str]) -> str:
    return "." if cut[1] == ": " else ""


def with_cause(message: str, sentence: str) -> str:
    """A failure's text, with one more line in its cause, or in place of "Unknown."."""

    def extended(field: re.Match[str]) -> str:
        told = "" if field[1] == "Unknown." else field[1].replace(f"\n{' ' * 10}", "\n")
        return labelled([("Cause", f"{told}\n{sentence}".strip())])

    return re.sub(r"(?m)^Cause {5}(.*(?:\n {10}.*)*)", extended, message, count=1)
