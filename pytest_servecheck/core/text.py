"""Make other programs' text safe and short enough to show."""

from __future__ import annotations

import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_LABEL_WIDTH = 10


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int = 400) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text)} characters)"


def last_lines(text: str, count: int = 12) -> str:
    lines = [line for line in text.splitlines() if line.strip()]
    return "\n".join(shorten(line) for line in lines[-count:])


def last_words(log: str) -> str:
    """The end of a log, less the usage text under which a program buries a wrong argument."""
    before, *usage = re.split(r"(?im)^usage: ", log, maxsplit=1)
    errors = [line for text in usage for line in text.splitlines() if "error: " in line.lower()]
    return last_lines("\n".join([before, *errors])) or last_lines(log)


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return _URL_CREDENTIALS.sub("***@", text)


def labelled(fields: Iterable[tuple[str, str]]) -> str:
    """Labels in a left column, each with its text beside it. Empty fields are left out."""
    indent = "\n" + " " * _LABEL_WIDTH
    return "\n".join(
        f"{label:<{_LABEL_WIDTH}}{indent.join(printable(text).splitlines())}"
        for label, text in fields
        if text
    )


def file_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text, flags=re.ASCII)[-80:]
