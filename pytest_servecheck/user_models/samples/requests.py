"""The files of one sample, joined into whole requests and their expected answers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from pytest_servecheck.core.model_settings import Sample, TensorFiles
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import Array, Tensors, to_raw
from pytest_servecheck.user_models.samples.files import BadSample, blaming, read_side
from pytest_servecheck.user_models.samples.values import cast
from pytest_servecheck.user_models.samples.wanted import Part, Unusable, Wanted
from pytest_servecheck.user_models.signature import fits

# Of a sample, only so much is held in memory.
HELD_REQUESTS, _HELD_BYTES = 1000, 2**26
_SAME_COUNT = "Give each file of a sample the same number of requests, in the same order."

# A file, folder or glob, with what it holds of each request.
_Source = tuple[Path, Iterator[Part]]


@dataclass(frozen=True, eq=False)
class SampleRequest:
    inputs: Tensors
    expected: Tensors | None
    # Within its sample, such as "line 3". Empty where that is one file with one request.
    place: str
    # The file and the place in it, such as "logs/monday.jsonl, line 3".
    origin: str


def read_sample(
    sample: Sample, signature: Signature, parameters: Mapping[str, object] | None = None
) -> list[SampleRequest]:
    """Its first requests. `stream_sample` gives them all."""
    held, size = [], 0
    for request in stream_sample(sample, signature, parameters):
        arrays = (*request.inputs.values(), *(request.expected or {}).values())
        size += sum(len(to_raw(each)) if each.dtype == object else each.nbytes for each in arrays)
        held.append(request)
        if len(held) == HELD_REQUESTS or (size > _HELD_BYTES and len(held) > 1):
            break
    return held


def stream_sample(
    sample: Sample, signature: Signature, parameters: Mapping[str, object] | None = None
) -> Iterator[SampleRequest]:
    """A body may repeat the `parameters` that each request is sent with."""
    inputs, outputs = (
        {spec.name: spec for spec in specs} for specs in (signature.inputs, signature.outputs)
    )
    sent = Wanted("inputs", inputs, bool(signature.max_batch), outputs.keys())
    sent = replace(sent, parameters=parameters or {}, input_parameters=signature.input_parameters)
    sent = replace(sent, each_row=sample.each_row)
    answered = replace(sent, side="outputs", specs=outputs, opposite=inputs.keys())
    if sample.expected is None and outputs:
        sent = replace(sent, answers=answered)

    chosen, named = sample.chosen, set(sample.files())
    name_of = lru_cache(maxsize=1)(sample.name_of)
    for parts, answers in _paired(sample, signature, sent, answered):
        tensors = _merged(parts)
        _require_fit(tensors, sent, parts)
        recorded = {name: array for part in parts for name, array in (part.recorded or {}).items()}
        first = next((part for part in parts if part.place), parts[0])
        origin = ", ".join(filter(None, [name_of(first.file), first.place]))
        if not chosen or origin in chosen:
            place = first.place if first.file in named else origin
            yield SampleRequest(tensors, _merged(answers) or recorded or None, place, origin)


def _paired(
    sample: Sample, signature: Signature, sent: Wanted, answered: Wanted
) -> Iterator[tuple[Sequence[Part], Sequence[Part]]]:
    """For each request, what each source has of its inputs, and of its expected answer."""
    asking, answering = _fitted_side(sample.inputs, sent), []
    if sample.expected:
        answering = _fitted_side(sample.expected, answered)
    heads = [list(islice(parts, 2)) for _, parts in asking]
    if all(len(head) == 1 for head in heads):
        request = [head[0] for head in heads]
        yield request, [_joined(each, _merged(request), signature, answered) for each in answering]
        return
    heads += [list(islice(parts, 2)) for _, parts in answering]
    sides = [sent] * len(asking) + [answered] * len(answering)
    sources = [
        (path, chain(head, rest) if len(head) > 1 else _split(path, head[0], wanted))
        for (path, rest), head, wanted in zip([*asking, *answering], heads, sides, strict=True)
    ]
    for done, parts in enumerate(zip_longest(*(parts for _, parts in sources))):
        if None in parts:
            rests = (sum(1 for _ in rest) for _, rest in sources)
            counts = [done + bool(part) + rest for part, rest in zip(parts, rests, strict=True)]
            count = next(n for n, head in zip(counts, heads, strict=True) if len(head) > 1)
            odd = next(n for n, held in enumerate(counts) if held != count)
            raise _miscount(sources[odd][0], count, counts[odd])
        yield parts[: len(asking)], parts[len(asking) :]


def _miscount(source: Path, count: int, held: int) -> BadSample:
    observed = f"{source} cannot be used: the sample has {count} requests, and it has {held}."
    return BadSample(str(source), observed, _SAME_COUNT)


def _fitted_side(files: TensorFiles, wanted: Wanted) -> list[_Source]:
    def fitted(part: Part) -> Iterator[Part]:
        recorded = None
        if part.recorded and wanted.answers:
            recorded = _fitted_values(part.recorded, part, wanted.answers)
        whole = Part(_fitted_values(part.values, part, wanted), part.place, part.file, recorded)
        return _rows_of(whole) if wanted.each_row else iter([whole])

    sources = read_side(files, wanted)
    return [(path, chain.from_iterable(map(fitted, parts))) for path, parts in sources]


def _fitted_values(values: Mapping[str, Any], part: Part, wanted: Wanted) -> Tensors:
    arrays = {}
    for name, held in values.items():
        with blaming(f"{name} in {part.where}"):
            spec = wanted.specs[name]
            array = cast(held, spec.datatype)
        if array.ndim == 0:
            array = array.reshape((1,) * len(spec.shape))
        # One row may be given without its batch axis.
        is_bare = wanted.has_batch_axis and array.ndim == len(spec.shape)
        arrays[name] = array[np.newaxis] if is_bare else array
    return arrays


def _rows_of(part: Part) -> Iterator[Part]:
    sides = (part.values, part.recorded or {})
    counts = {array.shape[:1] for side in sides for array in side.values()}
    with blaming(part.where):
        if len(counts) > 1 or counts & {(), (0,)}:
            raise Unusable("its tensors have no rows in common", "Remove 'each-row'.")
    [[count]] = counts
    for n in range(count):
        values, recorded = ({name: a[n : n + 1] for name, a in side.items()} for side in sides)
        place = ", ".join(filter(None, [part.place, f"row {n + 1}" * (count > 1)]))
        yield Part(values, place, part.file, recorded)


def _merged(parts: Iterable[Part]) -> dict[str, Array]:
    return {name: array for part in parts for name, array in part.values.items()}


def _split(source: Path, part: Part, wanted: Wanted) -> Iterator[Part]:
    """An array with a row for each request of another file."""
    rows: dict[str, Array] = {}
    for name, array in part.values.items():
        shape = wanted.full_shape(name)
        is_stacked = array.ndim == len(shape) + 1
        if not (is_stacked or shape[:1] == (-1,)):
            return iter([part])
        rows[name] = array if is_stacked else array[:, np.newaxis]
    with blaming(source):
        if len(counts := {len(array) for array in rows.values()}) > 1:
            raise Unusable("its tensors differ in their number of rows", _SAME_COUNT)
    return (
        Part({name: rows[name][n, ...] for name in rows}, file=part.file) for n in range(*counts)
    )


def _joined(source: _Source, request: Tensors, signature: Signature, wanted: Wanted) -> Part:
    """Rows that answer the rows of one batch, or that are the responses of one stream."""
    path, parts = source[0], list(source[1])
    if len(parts) == 1:
        return parts[0]
    is_batch = any(array.shape[:1] == (len(parts),) for array in request.values())
    has_rows = all(wanted.full_shape(name)[:1] == (-1,) for name in parts[0].values)
    if not (signature.decoupled or (is_batch and has_rows)):
        raise _miscount(path, 1, len(parts))
    with blaming(path):
        if len({frozenset((n, a.shape[1:]) for n, a in p.values.items()) for p in parts}) > 1:
            raise Unusable("its rows answer one request, and differ in their outputs or shapes")
        return Part({n: np.concatenate([p.values[n] for p in parts]) for n in parts[0].values})


def _require_fit(tensors: Tensors, wanted: Wanted, parts: Sequence[Part]) -> None:
    where = ", ".join(part.where for part in parts)
    for name, spec in wanted.specs.items():
        if name not in tensors and not spec.optional:
            raise BadSample(where, f"The sample {where} lacks the input {name!r}.", "Add it.")
        if name in tensors and not fits(tensors[name].shape, wanted.full_shape(name)):
            raise BadSample(
                where,
                f"In the sample {where}, {name} has shape {list(tensors[name].shape)}; "
                f"the model takes {list(wanted.full_shape(name))}.",
                "Correct the sample, or the shape that the model declares.",
            )
