"""The id that a sequence gets, where the model's answers follow it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.harness.sequences import FIRST_ID
from pytest_servecheck.user_models.inputs import digest

_guard = threading.Lock()
_in_use: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()


@contextmanager
def sequence_of(inputs: Tensors) -> Iterator[int]:
    """The same id for the same inputs in every run, held by one caller at a time."""
    number = FIRST_ID + int(digest(inputs), 16) % FIRST_ID
    with _guard:
        lock = _in_use.setdefault(number, threading.Lock())
    with lock:
        yield number
