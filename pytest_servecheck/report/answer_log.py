"""The answers to any number of requests, in an SQLite file, found by the hash of each request."""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import sha256_of
from pytest_servecheck.core.room import no_room
from pytest_servecheck.core.tensors import (
    Tensors,
    datatype_of,
    from_raw,
    raw_view,
    with_secrets,
    without_secrets,
)

RESTORE = "Restore it: a baseline is report.json together with the folder 'recordings'."
# Of the file that also shows the requests. It stays in the run's own folder.
_UNPUBLISHED = ".shown"
_COLUMNS = "key, origin, refusal, layout, data, shown"
_TABLE = "(key BLOB, origin TEXT, refusal TEXT, layout TEXT, data BLOB, shown TEXT, digest BLOB)"
_DISTRUST = "PRAGMA trusted_schema = OFF;"
_SETUP = (
    "PRAGMA {0}.page_size = 16384; PRAGMA {0}.journal_mode = OFF; PRAGMA {0}.synchronous = OFF;"
    f"CREATE TABLE {{0}}.answers {_TABLE}; CREATE INDEX {{0}}.by_key ON answers (key);"
)


@dataclass(frozen=True)
class LoggedAnswer:
    key: bytes
    # Such as "log.jsonl, line 3".
    origin: str
    # The status, such as "HTTP 400". Empty if the request was answered.
    refusal: str
    responses: Sequence[Tensors]
    # The start of the request's inputs. Empty in a stored file.
    shown: str = ""


def request_key(inputs: Tensors) -> bytes:
    return _hash_of(*_packed([dict(sorted(inputs.items()))]))[:16]


class AnswerLog:
    """In the order of the requests."""

    def __init__(self, file: Path, *, is_new: bool = False) -> None:
        self._file, self._is_new = file, is_new

    @classmethod
    def stored(cls, folder: Path, name: str) -> AnswerLog:
        if (unpublished := (folder / name).with_suffix(_UNPUBLISHED)).exists():
            return cls(unpublished)
        require_whole(folder / name)
        return cls(folder / name)

    def add(self, answer: LoggedAnswer) -> None:
        layout, data = _packed(answer.responses)
        digest = None if answer.refusal else _hash_of(layout, data)[:8]
        whole = data[0] if len(data) == 1 else b"".join(data)
        row = (answer.key, answer.origin, answer.refusal, layout, whole, answer.shown, digest)
        with self._explaining():
            self._database.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def __iter__(self) -> Iterator[LoggedAnswer]:
        return self._select("ORDER BY rowid")

    def find(self, key: bytes) -> LoggedAnswer | None:
        return next(self._select("WHERE key = ? ORDER BY rowid LIMIT 1", key), None)

    def has(self, key: bytes) -> bool:
        with self._explaining():
            found = self._database.execute("SELECT 1 FROM answers WHERE key = ?", [key])
            return found.fetchone() is not None

    def count_different(self) -> int:
        with self._explaining():
            [(count,)] = self._database.execute("SELECT COUNT(DISTINCT digest) FROM answers")
        return int(count)

    def save(self, folder: Path) -> str:
        """A copy that holds nothing of the inputs but their hashes, named after its content."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch, self._explaining():
            copy, database = Path(scratch, "copy.sqlite"), self._database
            database.commit()
            database.execute("ATTACH ? AS copy", [str(copy)])
            database.executescript(
                f"{_SETUP.format('copy')} INSERT INTO copy.answers SELECT key, origin, refusal, "
                "layout, data, '', NULL FROM main.answers ORDER BY rowid; DETACH copy;"
            )
            name = name_of(copy)
            copy.replace(folder / name)
            os.link(self._file, copy)
            copy.replace((folder / name).with_suffix(_UNPUBLISHED))
        return name

    def close(self) -> None:
        if database := vars(self).pop("_database", None):
            database.close()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        if self._is_new:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        address = f"{self._file.absolute().as_uri()}?immutable={int(not self._is_new)}"
        database = sqlite3.connect(address, uri=True, check_same_thread=False)
        # The log of a run's last model has no later moment at which to be closed.
        weakref.finalize(self, database.close)
        database.executescript(_SETUP.format("main") if self._is_new else _DISTRUST)
        return database

    def _select(self, clause: str, *values: object) -> Iterator[LoggedAnswer]:
        with self._explaining():
            query = f"SELECT {_COLUMNS} FROM answers {clause}"
            for key, origin, refusal, layout, data, shown in self._database.execute(query, values):
                yield LoggedAnswer(key, origin, refusal, _unpacked(layout, data), shown)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, KeyError, TypeError, ValueError) as error:
            if self._is_new and isinstance(error, sqlite3.OperationalError):
                raise no_room(OSError(0, str(error)), self._file.parent) from None
            if self._is_new:
                raise
            raise BadInput(f"{self._file} holds no saved answers.", RESTORE) from None


def require_whole(file: Path) -> None:
    try:
        if name_of(file) != file.name:
            raise BadInput(f"{file} is cut off or changed, or is a Git LFS pointer.", RESTORE)
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}.", RESTORE) from None


def name_of(file: Path) -> str:
    return f"{sha256_of(file)[:32]}{file.suffix}"


def _hash_of(layout: str, data: Sequence[memoryview]) -> bytes:
    hasher = hashlib.sha256(layout.encode())
    for part in data:
        hasher.update(part)
    return hasher.digest()


def _packed(responses: Sequence[Tensors]) -> tuple[str, list[memoryview]]:
    """For each response, JSON lists its tensors. Their bytes follow each other."""
    layout = []
    data: list[memoryview] = []
    for response in responses:
        raws = {name: raw_view(without_secrets(array)) for name, array in response.items()}
        layout.append([[n, datatype_of(a), a.shape, len(raws[n])] for n, a in response.items()])
        data += raws.values()
    return json.dumps(layout, separators=(",", ":")), data


def _unpacked(layout: str, data: bytes) -> list[Tensors]:
    responses: list[Tensors] = []
    at = 0
    for entries in json.loads(layout):
        response = {}
        for name, datatype, shape, size in entries:
            response[name] = with_secrets(from_raw(data[at : (at := at + size)], datatype, shape))
        responses.append(response)
    return responses
