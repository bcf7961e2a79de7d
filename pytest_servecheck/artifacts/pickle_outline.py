"""The objects of a pickle as plain records, built from its opcodes. Nothing is imported or called.

It also follows joblib, which writes each array's bytes after the object that describes it.
"""

from __future__ import annotations

import io
import math
import pickletools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pytest_servecheck.artifacts.pickles import MAX_OPCODES

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_TUPLE": list, "EMPTY_SET": list, "EMPTY_DICT": dict}
_PLAIN_DTYPE = re.compile(r"[biufUSmMc]\d{1,6}")


@dataclass(eq=False)
class Instance:
    """A class or function by its dotted name, or what calling one would have made."""

    name: str
    arguments: Any = ()
    state: Any = None
    # What was put into it as into a list or a dict. For one of joblib's arrays, its content.
    content: Any = field(default=None, repr=False)

    def get(self, attribute: str) -> Any:
        return self.state.get(attribute) if isinstance(self.state, dict) else None


def outline(data: bytes) -> Any:
    """Tuples and sets become lists. Raises ValueError for what it cannot follow."""
    try:
        return _Reader(io.BytesIO(data)).read()
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(error) from None


def elements(value: Any) -> list[Any]:
    """Of a list, or of a NumPy array however it was stored. Empty for anything else."""
    if isinstance(value, list):
        return value
    try:
        if value.name.endswith("NumpyArrayWrapper"):
            dtype, content = value.get("dtype"), value.content
        elif value.name.endswith("._frombuffer"):
            content, dtype = value.arguments[:2]
        else:
            _, _, dtype, _, content = value.state
        if isinstance(content, Instance):
            return elements(content)
        if isinstance(content, list):
            return content
        return list(np.frombuffer(content, _plain_dtype(dtype)).tolist())
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        return []


class _Reader:
    def __init__(self, stream: io.BytesIO) -> None:
        self._stream = stream
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def read(self) -> Any:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(self._stream)):
            if count > MAX_OPCODES:
                raise OverflowError("too many opcodes")
            name = opcode.name
            if not (
                self._keep(name, argument) or self._collect(name) or self._make(name, argument)
            ):
                self._stack.append(_CONSTANTS.get(name, argument))
        return self._stack[-1]

    def _keep(self, name: str, argument: Any) -> bool:
        if name == "MEMOIZE" or name.endswith("PUT"):
            self._memo[len(self._memo) if argument is None else argument] = self._stack[-1]
        elif name.endswith("GET"):
            self._stack.append(self._memo[argument])
        elif name == "MARK":
            self._marks.append(len(self._stack))
        elif name in ("POP", "POP_MARK"):
            self._take(1 if name == "POP" else None)
        else:
            return name in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER")
        return True

    def _collect(self, name: str) -> bool:
        if name in _EMPTY:
            self._stack.append(_EMPTY[name]())
        elif name.startswith("TUPLE") or name == "FROZENSET":
            self._stack.append(self._take(int(name[-1]) if name[-1].isdigit() else None))
        elif name in ("APPEND", "APPENDS", "ADDITEMS"):
            items = self._take(1 if name == "APPEND" else None)
            self._filled([]).extend(items)
        elif name in ("SETITEM", "SETITEMS"):
            items = self._take(2 if name == "SETITEM" else None)
            pairs = zip(items[::2], items[1::2], strict=True)
            self._filled({}).update((key, each) for key, each in pairs if isinstance(key, str))
        else:
            return False
        return True

    def _make(self, name: str, argument: Any) -> bool:
        if name in ("GLOBAL", "STACK_GLOBAL"):
            self._stack.append(Instance(".".join(argument.split() if argument else self._take(2))))
        elif name in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
            maker, arguments, *_ = self._take(3 if name == "NEWOBJ_EX" else 2)
            # So protocol 2 writes bytes.
            is_bytes = maker.name == "_codecs.encode"
            made = arguments[0].encode("latin-1") if is_bytes else Instance(maker.name, arguments)
            self._stack.append(made)
        elif name == "BUILD":
            (self._stack[-1].state,) = self._take(1)
            if self._stack[-1].name.endswith("NumpyArrayWrapper"):
                self._stack[-1].content = self._array_after(self._stack[-1])
        else:
            return False
        return True

    def _take(self, count: int | None) -> list[Any]:
        """So many values, or all since the last mark."""
        start = self._marks.pop() if count is None else len(self._stack) - count
        taken = self._stack[start:]
        del self._stack[start:]
        return taken

    def _filled(self, empty: Any) -> Any:
        top = self._stack[-1]
        if isinstance(top, Instance) and top.content is None:
            top.content = empty
        return top.content if isinstance(top, Instance) else top

    def _array_after(self, wrapper: Instance) -> Any:
        """Source: NumpyArrayWrapper.write_array in joblib/numpy_pickle.py."""
        dtype, shape = wrapper.get("dtype"), wrapper.get("shape")
        if dtype.arguments[0].startswith("O"):
            return _Reader(self._stream).read()
        if wrapper.get("numpy_array_alignment_bytes"):
            self._stream.read(self._stream.read(1)[0])
        # Records and strings state their size.
        size = dtype.state[5] if dtype.state[5] > 0 else _plain_dtype(dtype).itemsize
        if not all(isinstance(each, int) and each >= 0 for each in (size, *shape[:64])):
            raise ValueError("an array has no shape")
        return self._stream.read(size * math.prod(shape[:64]))


def _plain_dtype(dtype: Instance) -> np.dtype[Any]:
    if not (_PLAIN_DTYPE.fullmatch(dtype.arguments[0]) and dtype.state[1] in ("<", ">", "|")):
        raise ValueError("an array has no plain datatype")
    plain: np.dtype[Any] = np.dtype(dtype.state[1] + dtype.arguments[0])
    return plain
