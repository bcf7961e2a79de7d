"""Views of a flat storage, with the strides that torch gives them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_servecheck.core.tensors import DTYPES, Array


@dataclass(frozen=True)
class View:
    """Strides and offset count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    datatype: str = "FP32"

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> View:
        """As in NumPy. torch agrees, except that it has no negative steps."""
        parts = index if isinstance(index, tuple) else (index,)
        parts += (slice(None),) * (len(self.shape) - len(parts))
        shape, strides, offset = [], [], self.offset
        for part, size, stride in zip(parts, self.shape, self.strides, strict=True):
            if isinstance(part, slice):
                kept = range(size)[part]
                shape.append(len(kept))
                strides.append(stride * kept.step)
                offset += stride * max(kept.start, 0)
            else:
                offset += stride * range(size)[part]
        return View(tuple(shape), tuple(strides), offset, self.datatype)

    def permute(self, *axes: int) -> View:
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def unsqueeze(self, axis: int) -> View:
        stride = self.shape[axis] * self.strides[axis] if axis < len(self.shape) else 1
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return replace(
            self, shape=shape, strides=(*self.strides[:axis], stride, *self.strides[axis:])
        )

    def expand(self, *shape: int) -> View:
        """Repeat axes of size 1 without a copy."""
        axes = zip(self.shape, shape, self.strides, strict=True)
        strides = tuple(stride if old == new else 0 for old, new, stride in axes)
        return replace(self, shape=shape, strides=strides)

    def contiguous(self) -> View:
        """torch copies only what is not dense, so an empty crop keeps its parent's strides."""
        return self if self.is_dense else dense(*self.shape).of(self.datatype)

    def of(self, datatype: str) -> View:
        return replace(self, datatype=datatype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def odd_axes(self) -> list[int]:
        """The axes whose stride is not that of a new tensor of this shape."""
        usual = dense(*self.shape).strides
        return [axis for axis, stride in enumerate(self.strides) if stride != usual[axis]]

    @property
    def gapped_axes(self) -> list[int]:
        """Those of the odd axes whose stride is ever used to find an element."""
        return [axis for axis in self.odd_axes if self.size and self.shape[axis] > 1]

    @property
    def is_dense(self) -> bool:
        return not self.gapped_axes

    def storage(self) -> Array:
        """Long enough that a reader who ignores the strides stays inside, and errs repeatably."""
        length = max(self.offset + self.size, int(self._positions().max(initial=0)) + 1)
        return numbered((length,), self.datatype)

    def values(self) -> Array:
        return np.asarray(self.storage()[self._positions()])

    def __str__(self) -> str:
        layout = f"strides {list(self.strides)}, offset {self.offset}"
        return f"{self.datatype}{list(self.shape)}, {layout}"

    def _positions(self) -> Array:
        steps = zip(np.indices(self.shape), self.strides, strict=True)
        return np.asarray(self.offset + sum(index * stride for index, stride in steps))


def dense(*shape: int) -> View:
    """A new tensor. torch counts an axis of size 0 as 1 when it lays one out."""
    sizes = [max(size, 1) for size in shape]
    return View(shape, tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(shape))))


def numbered(shape: Sequence[int], datatype: str) -> Array:
    """1, 2, 3 and so on, as far as every datatype holds them exactly."""
    numbers = np.arange(math.prod(shape)) % 127 + 1
    # Truth values in a pattern that no short step or shift repeats.
    values = numbers**3 % 127 % 2 if datatype == "BOOL" else numbers
    return values.astype(DTYPES[datatype]).reshape(shape)
