"""Messages and files between xdist's controller and one worker, over a channel of xdist's own.

execnet delivers all that comes from one process in order and in one thread. So whatever was sent
before a test's report, or before the order to run a test, has been taken by the time that is.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_servecheck.core.errors import SetupError

# The key in a worker's `workerinput`.
LINK_INPUT = "servecheck"
_PIECE_BYTES = 2**20


class Link:
    """Only pytest's thread may send: two threads' writes to a socket would mix."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._handlers: dict[str, Callable[..., object]] = {}
        self._folders: Mapping[str, Path] = {}
        self._partial: Path | None = None
        self._fault: OSError | None = None

    def listen(self, folders: Mapping[str, Path], **handlers: Callable[..., object]) -> None:
        """A file goes to the folder that its sender names. The handlers run in execnet's thread."""
        self._folders, self._handlers = folders, {**handlers, "piece": self._take_piece}
        self._channel.setcallback(self._take, endmarker=None)

    def send(self, kind: str, *content: object) -> None:
        # xdist itself tells of a process that is gone.
        with suppress(OSError):
            self._channel.send((kind, *content))

    def send_file(self, file: Path, folder: str, name: str = "") -> None:
        with file.open("rb") as source:
            is_last = False
            while not is_last:
                piece = source.read(_PIECE_BYTES)
                is_last = len(piece) < _PIECE_BYTES
                self.send("piece", folder, name or file.name, piece, is_last)

    def require_whole(self) -> None:
        """Raises SetupError if something that came could not be kept."""
        if self._fault:
            cause = f"A file from another machine cannot be written: {self._fault}."
            raise SetupError(cause, "Free some space there, or set TMPDIR to a folder with room.")

    def _take(self, message: tuple[Any, ...] | None) -> None:
        try:
            if message is None:
                if self._partial:
                    self._partial.unlink(missing_ok=True)
            elif not self._fault:
                self._handlers[message[0]](*message[1:])
        except OSError as error:
            self._fault = error

    def _take_piece(self, folder: str, name: str, piece: bytes, is_last: bool) -> None:
        file = self._folders[folder] / Path(name).name
        if self._partial is None:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._partial = file.with_name(f".{os.getpid()}.{id(self)}.partial")
        with self._partial.open("ab") as partial:
            partial.write(piece)
        if is_last:
            self._partial.replace(file)
            self._partial = None
