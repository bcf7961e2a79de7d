"""The two ways in which reading a file ends early."""

from __future__ import annotations

from pathlib import Path


class ReadError(Exception):
    """`reason` completes a sentence that starts with the file's name."""

    def __init__(self, path: Path, reason: str, fix: str = "", line: int | None = None) -> None:
        super().__init__(f"{path}{f':{line}' if line else ''} {reason}")
        self.path = path
        self.reason = reason
        self.fix = fix
        self.line = line


class Damaged(ReadError):
    """The file is not what it must be, so no server can use it."""


class Unread(ReadError):
    """The file is past a limit or beyond these readers. It may be sound or not."""
