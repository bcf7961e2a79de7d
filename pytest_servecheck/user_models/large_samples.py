"""A large sample is sent once. The costly checks, which send a hundred like it, get a part."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import Array, Tensors, datatype_of
from pytest_servecheck.user_models.generation import is_length

_PART_BYTES = 2**18


def part_of(inputs: Tensors, signature: Signature, settings: ModelSettings) -> Tensors:
    """Its first row, with the longest variable axes halved until it is small."""
    part = {name: each[:1] if signature.max_batch else each for name, each in inputs.items()}
    axes = [
        (spec.name, axis)
        for spec in signature.inputs
        if spec.name in part and not _is_a_file(part[spec.name])
        if settings.input(spec.name).shape is None
        for axis, declared in enumerate(signature.full_shape(spec))
        if declared < 0
    ]
    # Axes of one size may have to agree, as those of ids and their mask do.
    sizes = {size: size for size in (part[name].shape[axis] for name, axis in axes)}

    def shape_of(name: str) -> list[int]:
        return [sizes[n] if (name, at) in axes else n for at, n in enumerate(part[name].shape)]

    def size() -> int:
        return sum(math.prod(shape_of(name)) * each.itemsize for name, each in part.items())

    while size() > _PART_BYTES and max(sizes.values(), default=0) > 1:
        sizes[max(sizes, key=sizes.__getitem__)] //= 2
    cut = {name: _start_of(each, shape_of(name)) for name, each in part.items()}
    for name in filter(partial(is_length, cut), cut):
        if measured := [old for old in sizes if old >= cut[name].max(initial=0)]:
            limit = min(sizes[min(measured)], np.iinfo(cut[name].dtype).max)
            cut[name] = np.asarray(np.minimum(cut[name], limit)).astype(cut[name].dtype)
    return cut


def _start_of(array: Array, shape: list[int]) -> Array:
    return array[tuple(slice(size) for size in shape)].copy() if array.ndim else array


def _is_a_file(array: Array) -> bool:
    return datatype_of(array) == "UINT8" and array.squeeze().ndim < 2
