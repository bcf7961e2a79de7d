"""What a pickle would import, read from its opcodes. Nothing is unpickled."""

from __future__ import annotations

import os
import pickletools
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from pytest_servecheck.artifacts.errors import Damaged, Unread
from pytest_servecheck.artifacts.files import COPY_AGAIN, kind_of, opened, require_content

MAX_OPCODES = 1_000_000

_LONGEST_NAME = 1024
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}


def read_pickle(path: Path) -> set[tuple[str, str]]:
    """The (module, name) of each class and function that loading the file imports."""
    if kind_of(require_content(path)) != "a Python pickle":
        raise Unread(path, "is compressed, or is no pickle of protocol 2 or later")
    found = set()
    with opened(path) as file:
        try:
            for module, name in imports_of(file):
                found.add((module, name))
                if module.endswith("joblib.numpy_pickle"):
                    raise Unread(path, "was written by joblib, which puts arrays between opcodes")
        except EOFError:
            raise Damaged(path, "is cut off: the pickle does not end", COPY_AGAIN) from None
        except OverflowError:
            raise Unread(path, f"has more than {MAX_OPCODES:,} opcodes") from None
        except ValueError as error:
            raise Damaged(path, f"is corrupt: {error}", COPY_AGAIN) from None
    return found


def imports_of(stream: IO[bytes]) -> Iterator[tuple[str, str]]:
    """Raises EOFError if cut off, ValueError if corrupt, and OverflowError past the limit."""
    memo: dict[int, str] = {}
    remembered = 0
    # The two values pushed last, which is where STACK_GLOBAL finds its names.
    before = last = ""
    for _ in range(MAX_OPCODES):
        opcode = _OPCODES.get(code := _take(stream, 1))
        if opcode is None:
            raise ValueError(f"{code!r} is no pickle opcode")
        if opcode.name == "STOP":
            return
        argument = _argument(stream, opcode)
        if opcode.name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            if last:
                memo[int.from_bytes(argument, "little") if argument else remembered] = last
            remembered += 1
        elif opcode.name in ("BINGET", "LONG_BINGET"):
            before, last = last, memo.get(int.from_bytes(argument, "little"), "")
        elif "UNICODE" in opcode.name:
            before, last = last, argument.decode(errors="replace")
        elif opcode.name != "FRAME":
            if opcode.name == "STACK_GLOBAL":
                yield before, last
            elif opcode.name in ("GLOBAL", "INST"):
                yield argument.decode(errors="replace"), _line(stream).decode(errors="replace")
            before, last = last, ""
    raise OverflowError


def _argument(stream: IO[bytes], opcode: pickletools.OpcodeInfo) -> bytes:
    """The argument's bytes, or none for a long one, which is data and is skipped."""
    if opcode.arg is None:
        return b""
    if opcode.arg.n == pickletools.UP_TO_NEWLINE:
        return _line(stream)
    length = opcode.arg.n
    if length < 0:
        length = int.from_bytes(_take(stream, _LENGTH_BYTES[length]), "little")
    if length <= _LONGEST_NAME:
        return _take(stream, length)
    if length > 2**42:
        raise ValueError("a value has an impossible length")
    stream.seek(length, os.SEEK_CUR)
    return b""


def _take(stream: IO[bytes], length: int) -> bytes:
    if len(data := stream.read(length)) < length:
        raise EOFError
    return data


def _line(stream: IO[bytes]) -> bytes:
    return stream.readline(_LONGEST_NAME).rstrip(b"\n")
