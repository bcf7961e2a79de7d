"""Make other programs' text safe and short enough to show."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_servecheck.core.masking import mask

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LABEL_WIDTH = 10


def printable(text: str) -> str:
    """Mask secrets, and spell out control characters so that they cannot drive the terminal."""
    text = mask(text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def shorten(text: str, limit: int = 400) -> str:
    """Secrets are masked first, since the cut could leave too little of one to know it by."""
    text = mask(text)
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text)} characters)"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some_of(names: Iterable[str], shown: int = 3) -> str:
    """The first few that differ, and how many more there are."""
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - shown} more" if len(unique) > shown else ""
    return ", ".join(unique[:shown]) + more


def last_lines(text: str, count: int = 12) -> str:
    lines = [line for line in text.splitlines() if line.strip()]
    return "\n".join(shorten(line) for line in lines[-count:])


def last_words(log: str) -> str:
    """The end of a log, less the usage text under which a program buries a wrong argument."""
    before, *usage = re.split(r"(?im)^usage: ", log, maxsplit=1)
    errors = [line for text in usage for line in text.splitlines() if "error: " in line.lower()]
    return last_lines("\n".join([before, *errors])) or last_lines(log)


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


def is_utf8(item: bytes) -> bool:
    return item.decode(errors="replace").encode() == item
