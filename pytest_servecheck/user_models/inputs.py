"""Every ordinary input that a model gets. They depend only on its signature and its settings."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import (
    FLOATS,
    Array,
    Tensors,
    bytes_tensor,
    datatype_of,
    raw_view,
    to_raw,
)
from pytest_servecheck.user_models.generation import (
    Recipe,
    generate,
    recipes,
    refuse_unfit_settings,
    require_sendable,
    shape_from_setting,
)
from pytest_servecheck.user_models.large_samples import part_of
from pytest_servecheck.user_models.samples import read_sample
from pytest_servecheck.user_models.texts import WORDS

_VARIANTS = 8
_LARGE_BYTES = 2**23


@dataclass(frozen=True, eq=False)
class Example:
    label: str
    inputs: Tensors
    expected: Tensors | None = None
    # None for a sample of the user's.
    recipe: Recipe | None = None


class Inputs:
    def __init__(self, signature: Signature, settings: ModelSettings) -> None:
        self._signature = signature
        self._settings = settings
        refuse_unfit_settings(signature, settings)
        small: list[Example] = []
        large: list[Example] = []
        for n, sample in enumerate(settings.samples, start=1):
            for each in read_sample(sample, signature, settings.parameters):
                label = ", ".join(filter(None, [f"sample {n}", each.place]))
                example = Example(label, each.inputs, each.expected)
                (large if is_large(each.inputs) else small).append(example)
                # The first stays, and the largest of the others.
                large[1:] = sorted(large[1:], key=lambda each: size_of(each.inputs))[-1:]
        # Those for the costly checks. Beside a small one, a large one is only sent once.
        self.samples = small or large
        self._largest = max(large, key=lambda each: size_of(each.inputs), default=None)

    @property
    def spared(self) -> Example | None:
        """The largest sample, if it is too large for the costly checks."""
        return None if self._largest in self.samples else self._largest

    def parts_of_samples(self) -> list[Example]:
        """What could stand in for them, if all of them are large."""
        large = [each for each in self.samples if is_large(each.inputs)]
        parts = [
            Example(
                f"a part of {each.label}", part_of(each.inputs, self._signature, self._settings)
            )
            for each in large
        ]
        return [
            part for part, whole in zip(parts, large, strict=True) if _is_much_smaller(part, whole)
        ]

    def guesses(self) -> Iterator[Example]:
        """Generated requests, of which the model has to answer one."""
        seen = set()
        for recipe in recipes(self._signature, self._settings):
            inputs = self._generate(recipe, 0)
            if (key := digest(inputs)) not in seen:
                seen.add(key)
                yield Example("the generated input", inputs, recipe=recipe)

    def sample_rows(self) -> Iterator[Tensors]:
        for sample in self.samples:
            if self._signature.max_batch:
                yield from (row_of(sample.inputs, n) for n in range(row_count(sample.inputs)))
            else:
                yield sample.inputs

    def is_of_samples(self, row: Tensors) -> bool:
        return digest(row) in map(digest, self.sample_rows())

    def altered(self, row: Tensors) -> Iterator[Tensors]:
        """Rows near this one, since values far from it may be invalid."""
        for step in range(1, _VARIANTS):
            yield {name: self._varied(name, array, step) for name, array in row.items()}

    def generated(self, recipe: Recipe, like: Tensors | None = None) -> Iterator[Tensors]:
        return (self._generate(recipe, row, like) for row in range(_VARIANTS))

    def with_known_words(self, row: Tensors) -> Iterator[Tensors]:
        """The row with each text that the model's code looks for."""
        names = [
            name
            for name, array in row.items()
            if datatype_of(array) == "BYTES" and not self._settings.input(name).values
        ]
        for word in self._signature.words:
            for name in names:
                yield {**row, name: np.full(row[name].shape, word.encode(), dtype=object)}

    def further(self, recipe: Recipe, like: Tensors, count: int) -> Iterator[Tensors]:
        """More rows of these shapes, the last third signed, and one at the `max-shape`."""
        if any(self._settings.input(name).max_shape for name in like):
            # Not these values over again, whose mean would hide a cut.
            yield self._generate(recipe, 0, self.largest(like, rows=1))
        for row in range(count):
            own = recipe if 3 * row < 2 * count else replace(recipe, floats="signed")
            yield self._generate(own, _VARIANTS + row, like)

    def recipes_like(self, row: Tensors) -> Iterator[Recipe]:
        """The guesses that give different rows of this one's shapes."""
        sizes = [
            size
            for spec in self._signature.inputs
            if spec.name in row
            for size, axis in zip(row[spec.name].shape[::-1], spec.shape[::-1], strict=False)
            if axis < 0
        ]
        seen = set()
        for guess in recipes(self._signature, self._settings):
            recipe = replace(guess, size=sizes[0] if sizes else Recipe.size)
            if (key := digest(self._generate(recipe, 0, row))) not in seen:
                seen.add(key)
                yield recipe

    def lengths_like(self, answered: Example) -> Iterator[Tensors]:
        """Rows whose variable axes differ from one to the next."""
        if recipe := answered.recipe:
            sizes = [recipe.size, recipe.size + 3, max(recipe.size // 2, 1), recipe.size + 1]
            rows = [self._generate(replace(recipe, size=n), row) for row, n in enumerate(sizes)]
        else:
            rows = list(self.sample_rows())
            rows += [self._resized(row, step) for row in rows[:1] for step in (3, -1, 1)]
        yield from {str(shapes_of(row)): row for row in rows}.values()

    def largest(self, row: Tensors, rows: int = 0) -> Tensors:
        """The largest batch, or one of `rows`, with each input as large as its `max-shape`."""
        signature = self._signature
        specs = [spec for spec in signature.inputs if spec.name in row]
        given = {spec.name: self._settings.input(spec.name).max_shape for spec in specs}
        shapes = {
            spec.name: shape_from_setting(spec, signature, shape)
            for spec in specs
            if (shape := given[spec.name])
        }
        # Inputs that are declared alike and were sent alike, as ids and their mask, grow together.
        tied = {(s.shape, row[s.name].shape): shapes[s.name] for s in specs if s.name in shapes}
        for spec in specs:
            usual = row[spec.name].shape
            shape = shapes.get(spec.name) or tied.get((spec.shape, usual), usual)
            batch = rows or signature.max_batch
            shapes[spec.name] = (batch, *shape[1:]) if signature.max_batch else shape
        growth = {name: math.prod(shapes[name]) / max(row[name].size, 1) for name in shapes}
        require_sendable(round(sum(size_of({name: row[name]}) * growth[name] for name in shapes)))
        return {name: np.resize(row[name], shape) for name, shape in shapes.items()}

    def _generate(self, recipe: Recipe, row: int, like: Tensors | None = None) -> Tensors:
        return generate(self._signature, self._settings, recipe, row, like)

    def _resized(self, row: Tensors, step: int) -> Tensors:
        """Each variable axis is longer by `step`, and filled from its own start."""
        resized = dict(row)
        for spec in self._signature.inputs:
            if spec.name in row and self._settings.input(spec.name).shape is None:
                for axis, declared in enumerate(self._signature.full_shape(spec)):
                    if declared < 0 and (size := row[spec.name].shape[axis]):
                        places = np.arange(max(size + step, 1))
                        resized[spec.name] = resized[spec.name].take(places, axis, mode="wrap")
        return resized

    def _varied(self, name: str, array: Array, step: int) -> Array:
        own = self._settings.input(name)
        if own.values or "mask" in name.lower():
            return array
        if datatype_of(array) in FLOATS:
            scaled = array.astype(np.float64) * (1 - step / 16)
            return (np.clip(scaled, *own.range) if own.range else scaled).astype(array.dtype)
        # A flat run of bytes is an encoded file, and a few integers are bounds.
        is_encoded = datatype_of(array) == "UINT8" and array.squeeze().ndim < 2
        if datatype_of(array) == "BYTES" and array.size <= 4:
            return bytes_tensor([_reworded(item, step) for item in array.flat]).reshape(array.shape)
        return array if is_encoded or array.size <= 4 else np.roll(array, step)


def is_large(inputs: Tensors) -> bool:
    return size_of(inputs) > _LARGE_BYTES


def _is_much_smaller(part: Example, whole: Example) -> bool:
    return 2 * size_of(part.inputs) <= size_of(whole.inputs)


def _reworded(item: bytes, step: int) -> bytes:
    """Only prose: a key, a path or a document with one more word would be no such thing."""
    is_prose = b" " in item and item[:1].isalnum() and item.decode(errors="replace").isprintable()
    return WORDS[step].encode() + b" " + item if is_prose else item


def stack(rows: Sequence[Tensors]) -> Tensors:
    require_sendable(size_of(rows[0]) * len(rows))
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def row_of(batch: Tensors, index: int) -> Tensors:
    return {name: array[index : index + 1] for name, array in batch.items()}


def row_count(batch: Tensors) -> int:
    return min((len(array) for array in batch.values()), default=1)


def shapes_of(tensors: Tensors) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in tensors.items()}


def size_of(tensors: Tensors) -> int:
    return sum(len(to_raw(a)) if a.dtype == object else a.nbytes for a in tensors.values())


def digest(tensors: Tensors) -> str:
    hasher = hashlib.sha256(repr(sorted(shapes_of(tensors).items())).encode())
    for name in sorted(tensors):
        hasher.update(raw_view(tensors[name]))
    return hasher.hexdigest()
