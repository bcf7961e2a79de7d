"""What perf_analyzer takes as `--input-data`. Source: its docs/input_data.md."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from pytest_servecheck.core.tensors import (
    Array,
    TensorSpec,
    bytes_tensor,
    flat_from_raw,
    with_shape,
)
from pytest_servecheck.user_models.samples.content import open_text
from pytest_servecheck.user_models.samples.json_stream import JsonStream
from pytest_servecheck.user_models.samples.values import is_base64
from pytest_servecheck.user_models.samples.wanted import Part, Unusable, Wanted, located

# An input may be called "data" too, and then holds values, not objects.
INPUT_DATA = re.compile(r'\s*\{\s*"(?:validation_)?data"\s*:\s*\[\s*\[?\s*\{(?!\s*"b64")')
_KEYS = {"inputs": "data", "outputs": "validation_data"}


def read_input_data(file: Path, wanted: Wanted) -> Iterator[Part]:
    answers = _entries(file, wanted.answers) if wanted.answers else iter(())
    has_answers = False
    pairs = zip_longest(_entries(file, wanted), answers)
    for number, (values, recorded) in enumerate(pairs, start=1):
        has_answers |= recorded is not None
        if values is None or (has_answers and recorded is None):
            raise Unusable(f"only one of its 'data' and 'validation_data' has an item {number}")
        yield Part(values, f"item {number}", recorded=recorded)


def tensor_from_file(content: bytes, spec: TensorSpec) -> Array:
    """In a folder of input data, text has a line for each element."""
    if spec.datatype == "BYTES":
        return _shaped(bytes_tensor(content.splitlines()), spec)
    return _shaped(flat_from_raw(content, spec.datatype), spec)


def _entries(file: Path, wanted: Wanted) -> Iterator[Mapping[str, Any]]:
    with open_text(file) as text:
        stream = JsonStream(text)
        for key in stream.keys():  # noqa: SIM118 (it is no dict)
            if key not in _KEYS.values():
                raise Unusable(f"its {key!r} is no part of perf_analyzer's input data")
            for number, entry in enumerate(stream.items(), start=1):
                if key == _KEYS[wanted.side]:
                    with located(f"item {number}"):
                        tensors = _tensors(entry, wanted)
                    yield tensors
        stream.require_end()


def _tensors(entry: Any, wanted: Wanted) -> Mapping[str, Any]:
    steps = entry if isinstance(entry, list) else [entry]
    if len(steps) > 1:
        raise Unusable(
            f"it is a sequence of {len(steps)} requests, and each sample starts one of its own",
            "Keep the first request of each sequence.",
        )
    if not (steps and isinstance(steps[0], dict)):
        raise Unusable("it does not name its values")
    return {name: _tensor(held, wanted.specs.get(name)) for name, held in steps[0].items()}


def _tensor(held: Any, spec: TensorSpec | None) -> Array:
    has_shape = isinstance(held, dict) and "content" in held
    content, shape = (held["content"], held.get("shape")) if has_shape else (held, None)
    if not is_base64(content):
        flat = np.array(content, dtype=object).ravel()
    elif spec:
        flat = flat_from_raw(base64.b64decode(content["b64"], validate=True), spec.datatype)
    else:
        raise Unusable("its bytes show no datatype", "Give the values as a list.")
    if shape is not None:
        return with_shape(flat, shape)
    return _shaped(flat, spec) if spec else flat


def _shaped(flat: Array, spec: TensorSpec) -> Array:
    if spec.shape.count(-1) > 1:
        fix = 'Give it as {"content": [...], "shape": [...]}.'
        raise Unusable(f"{spec.name} has several variable axes, and no shape is given", fix)
    try:
        return flat.reshape(spec.shape)
    except ValueError:
        reason = f"{flat.size} values do not fill {spec.name}, of shape {list(spec.shape)}"
        raise Unusable(reason) from None
