"""The vectors of a reply."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pytest_servecheck.core.tensors import Array
from pytest_servecheck.protocols.text.completions import Answer, typed


@dataclass
class Embeddings(Answer):
    # In the order of their indexes.
    vectors: list[Array] = field(default_factory=list)

    def add(self, document: Any) -> None:
        """Raises LookupError, TypeError or ValueError for one that the API does not allow."""
        self._note(document)
        entries = sorted(typed(document["data"], list), key=lambda each: each["index"])
        if (indexes := [each["index"] for each in entries]) != list(range(len(entries))):
            raise ValueError(f"its indexes are {indexes}")
        self.vectors = [_vector(each["embedding"]) for each in entries]


def cosine(one: Array, other: Array) -> float:
    """0 where there is none: for unequal sizes, a vector of zeros, or one that is not finite."""
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(one) * np.linalg.norm(other)
        found = float(one @ other / lengths) if one.shape == other.shape else 0.0
    return found if np.isfinite(found) else 0.0


def _vector(given: Any) -> Array:
    if isinstance(given, str):
        given = np.frombuffer(base64.b64decode(given, validate=True), "<f4")
    vector = np.array(given, np.float64)
    if vector.ndim != 1 or not vector.size:
        raise ValueError(f"an embedding has the shape {list(vector.shape)}")
    return vector
