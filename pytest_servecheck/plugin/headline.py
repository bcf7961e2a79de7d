"""In CI, pytest's short summary repeats the whole of a failure that is plain text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pytest


@dataclass(frozen=True)
class _Headline:
    path: str
    lineno: int
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class _Failure:
    text: str
    # By this name pytest looks for what to put into its summary.
    reprcrash: _Headline

    def toterminal(self, writer: Any) -> None:
        writer.line(self.text)

    def __str__(self) -> str:
        return self.text


def give_headline(report: pytest.TestReport) -> None:
    if report.failed and isinstance(text := report.longrepr, str):
        path, line, _ = report.location
        headline = _Headline(path, (line or 0) + 1, text.partition("\n")[0])
        vars(report)["longrepr"] = _Failure(text, headline)
