"""The text of a CSV or TSV file, read as rows of cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pytest_servecheck.user_models.samples.content import open_text
from pytest_servecheck.user_models.samples.wanted import Unusable

# In a tie the earlier one wins: "5,1;3,5" has commas in its numbers.
_SEPARATORS = "\t;|,"
# ASCII's unit separator, which no spreadsheet writes.
_NONE = "\x1f"
_LINES_OF_HEAD, _LINES_TO_JUDGE = 1000, 50
# Excel's way to name the separator.
_HINT = re.compile(r'"?sep=(.)"?[ \t;,]*(?=[\r\n])', re.IGNORECASE)
_ONE_NUMBER = re.compile(r"\s*[+-]?\d+(?:,\d+(?:[eE][+-]?\d+)?)?\s*")
_STARTS_AS_NUMBER = re.compile(r"\s*[+-]?\.?\d")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


class Rows:
    """Those that hold something, less the columns that hold nothing. Each pass reads the file."""

    def __init__(self, file: Path, text_names: Collection[str]) -> None:
        """`text_names` are the headers that stand above a column of text."""
        self._file = file
        with open_text(file, newline="") as text:
            head = "".join(islice(text, _LINES_OF_HEAD))
        hint = _HINT.match(head)
        self.separator = hint[1] if hint else _separator(_without_hints(head), text_names)
        # A column of text keeps its spaces, and a quote may follow ", ".
        self._skips = any(f'{self.separator} "' in line for line in self._lines())
        used: set[int] = set()
        self.count = widest = 0
        for row in _rows(self._lines(), self.separator, self._skips):
            self.count, widest = self.count + 1, max(widest, len(row.cells))
            if len(used) < widest:
                used.update(n for n, cell in enumerate(row.cells) if cell.strip())
        self._used = sorted(used) if 0 < len(used) < widest else []

    def __iter__(self) -> Iterator[Row]:
        for row in _rows(self._lines(), self.separator, self._skips):
            kept = [row.cells[n] for n in self._used if n < len(row.cells)]
            yield Row(row.line, kept) if self._used else row

    def _lines(self) -> Iterator[str]:
        with open_text(self._file, newline="") as text:
            yield _without_hints(text.readline())
            yield from text


def _without_hints(start: str) -> str:
    """numpy.savetxt writes the header as a comment."""
    hint = _HINT.match(start)
    return re.sub(r"\A# (?=[^\W\d])", "", start[hint.end() :] if hint else start)


def _rows(lines: Iterable[str], separator: str, skips: bool = False) -> Iterator[Row]:
    if separator == " ":
        lines, skips = (line.replace("\t", " ").strip() for line in lines), True
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=skips, strict=True)
    line = 1
    try:
        for cells in reader:
            # In a table of one column, "" is how an empty cell is told from an empty line.
            if any(map(str.strip, cells)) or (separator == _NONE and cells == [""]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as fault:
        fix = 'Put a cell that has a quote in quotes, and write its own as "". Or use JSON Lines.'
        raise Unusable(f"the row at line {line} is not CSV ({fault})", fix) from None


def _separator(text: str, text_names: Collection[str]) -> str:
    bare = re.sub(r'"[^"]*"', "_", text)
    lines = list(islice(filter(str.strip, io.StringIO(bare, newline=None)), _LINES_TO_JUDGE))
    if not lines:
        return _NONE
    if not any(each in lines[0] for each in _SEPARATORS):
        # Under a header of one cell, commas are part of the text or of the numbers.
        with suppress(Unusable, StopIteration):
            if (
                next(_rows(io.StringIO(text, newline=""), _NONE)).cells[0].strip().casefold()
                in text_names
            ):
                return _NONE
        if not _STARTS_AS_NUMBER.match(lines[0]) and all(map(_ONE_NUMBER.fullmatch, lines[1:])):
            return _NONE
    best = max(_SEPARATORS, key=lambda each: sum(each in line for line in lines))
    if any(best in line for line in lines):
        return best
    # As numpy.savetxt writes them.
    has_spaces = len(lines[-1].split()) > 1 and all(map(_STARTS_AS_NUMBER.match, lines[-1].split()))
    return " " if has_spaces else _NONE
