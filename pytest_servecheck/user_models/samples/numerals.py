"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from pytest_servecheck.core.text import shorten
from pytest_servecheck.user_models.samples.wanted import Unusable

Number = bool | int | float

_WORDS = {"true": True, "false": False}
_SPECIAL = re.compile(r"[+-]?(?:nan|inf|infinity)")
_GROUPERS = " \u00a0\u202f'\u2019"
# By decimal mark. The other mark may stand between thousands.
_NUMERAL = {
    mark: re.compile(
        rf"(?=[+-]?[{mark}]?\d)([+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{other}{_GROUPERS}]\d{{3}})+))"
        rf"(?:[{mark}](\d*))?(e[+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


@lru_cache(maxsize=4096)
def number_in(cell: str, mark: str) -> Number | None:
    text = cell.strip().lower().replace("\u2212", "-")
    if not (match := _NUMERAL[mark].fullmatch(text)):
        return float(text) if _SPECIAL.fullmatch(text) else _WORDS.get(text)
    whole, fraction, exponent = match.groups()
    whole = re.sub(r"[^\d+-]", "", whole)
    number = float(f"{whole}.{fraction or 0}{exponent or ''}")
    if math.isinf(number):
        return None
    # A float would round a long id, which pandas writes with ".0".
    is_long_whole = abs(number) >= 2**53 and not (fraction or "").strip("0")
    return int(whole) if not exponent and (fraction is None or is_long_whole) else number


def is_number(cell: str) -> bool:
    return any(number_in(cell, mark) is not None for mark in _NUMERAL)


class Numerals:
    """Of one file, which has one decimal mark throughout."""

    def __init__(self, cells: Iterable[tuple[int, str]], separator: str) -> None:
        """`cells` are (line, text), and are read until one shows the mark."""
        self._mark, self._shown_by = ".", ""
        doubt = None
        for line, cell in (each for each in cells if "." in each[1] or "," in each[1]):
            point, comma = (number_in(cell, mark) for mark in ".,")
            if point is None and comma is None:
                raise _no_number(line, cell)
            if point is None or comma is None:
                self._mark, self._shown_by = "," if point is None else ".", _at(line, cell)
                return
            # Only where semicolons part the cells is a point likely to part thousands.
            if not doubt and ("," in cell or separator == ";"):
                doubt = f"{_at(line, cell)} may be {point} or {comma}, and no other number tells"
        if doubt:
            fix = "Write it with no mark between thousands, or add a 0 after its decimals."
            raise Unusable(doubt, fix)

    def read(self, line: int, cell: str) -> Number:
        if (number := number_in(cell, self._mark)) is not None:
            return number
        if not is_number(cell):
            raise _no_number(line, cell)
        comma, point = (self._shown_by, _at(line, cell))[:: 1 if self._mark == "," else -1]
        reason = f"{comma} has a decimal comma, and {point} a decimal point"
        raise Unusable(reason, "Use one of them throughout.")


def _no_number(line: int, cell: str) -> Unusable:
    if not cell.strip():
        fix = "Fill it, or write nan if the model takes that."
        return Unusable(f"line {line} has an empty cell", fix)
    return Unusable(f"{_at(line, cell)} is no number", "Correct it, or remove its row or column.")


def _at(line: int, cell: str) -> str:
    return f"{shorten(repr(cell.strip()), 40)} in line {line}"
