"""Markdown in which any text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from pytest_servecheck.core.text import printable

# Escapes do not stop GitHub from making mentions and links. A code span does, so each word that
# is not plainly a word or a number goes into one.
_PLAIN = re.compile(r"\(?(?:[^\W_]+(?:[-'][^\W_]+)*|\d+(?:[.,]\d+)*(?:e-?\d+)?)\)?[.,:;]?")
_REFERENCE = re.compile(r"(?i)\bgh-\d|\b[0-9a-f]{7,}\b|\bwww\.")
_LIST_MARKER = re.compile(r"\d+[.)]")


def prose(text: str) -> str:
    """On one line."""
    words = printable(text).split()
    if words and _LIST_MARKER.fullmatch(words[0]):
        return f"{code(words[0])} {prose(' '.join(words[1:]))}".rstrip()
    return " ".join(
        " ".join(run) if is_plain else _code_then_stop(" ".join(run))
        for is_plain, run in groupby(words, _is_plain)
    )


def code(text: str) -> str:
    text = " ".join(printable(text).split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def table(head: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int = 0) -> str:
    """The cells are Markdown. From the column `numbers_from` on, if given, they align right."""
    rule = ["-:" if 0 < numbers_from <= index else "-" for index in range(len(head))]
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (head, *rows)]
    return "\n".join([lines[0], f"|{'|'.join(rule)}|", *lines[1:]])


def _is_plain(word: str) -> bool:
    return bool(_PLAIN.fullmatch(word)) and not _REFERENCE.search(word)


def _code_then_stop(text: str) -> str:
    return code(text[:-1]) + text[-1] if re.search(r"\S[.,:;]$", text) else code(text)


def _cell(text: str) -> str:
    # Parsers disagree on a pipe after an even number of backslashes, so make the number odd.
    return re.sub(r"(\\*)\|", r"\1\1\\|", text)
