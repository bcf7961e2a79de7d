"""JSON values, read one at a time from a file of any size."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from pytest_servecheck.user_models.samples.wanted import Unusable, require_small

_SPACE = re.compile(r"[ \t\r\n]*")
_BLOCK = 2**16
# A number, a word or an escape that ends this near to the buffer's end may go on after it.
_MARGIN = 32


class JsonStream:
    def __init__(self, text: TextIO) -> None:
        self.line = 1
        self._text = text
        self._decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
        self._buffer, self._at = "", 0
        self._read_more()

    def starts_with(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._buffer, self._at))

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def value(self, *, blame_start: bool = False) -> Any:
        """With `blame_start`, a fault is put in the line where the value starts."""
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as fault:
                is_cut = fault.msg.startswith("Unterminated") or self._is_near_end(fault.pos)
                if is_cut and self._read_more():
                    continue
                if not blame_start:
                    self._advance(fault.pos)
                raise self.fault(fault.msg) from None
            except ValueError as fault:
                raise Unusable(f"in the value that starts at line {self.line}, {fault}") from None
            if not (self._is_near_end(end) and self._read_more()):
                self._advance(end)
                return value

    def items(self) -> Iterator[Any]:
        """Of the list that comes next."""
        return (self.value() for _ in self._members("[", "]"))

    def keys(self) -> Iterator[str]:
        """Of the object that comes next. The caller reads each key's value."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._take(":")
            yield str(key)

    def require_end(self) -> None:
        if self.peek():
            raise self.fault("Extra data")

    def fault(self, reason: str) -> Unusable:
        return Unusable(f"line {self.line} is not JSON ({reason})", "Correct it.")

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
        while self.peek() != closing:
            self._take(",")
            yield
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self.fault(f"Expecting {mark!r}")
        self._at += 1

    def _is_near_end(self, at: int) -> bool:
        return at + _MARGIN > len(self._buffer)

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        require_small(held := len(self._buffer) - self._at, what=f"the value at line {self.line}")
        # Growing, since a long value is parsed anew after each read.
        if more := self._text.read(max(_BLOCK, 3 * held)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(document := dict(pairs)) < len(pairs):
        raise ValueError("a name comes twice in one object")
    return document
