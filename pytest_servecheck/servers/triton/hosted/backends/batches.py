"""Join the requests that Triton merged into one batch, and cut its outputs up again."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .base import LoadedModel, TooFewRows
from .fields import dims_of

_NUMBERS = {"TYPE_INT32": np.int32, "TYPE_INT64": np.int64, "TYPE_FP32": np.float32}


def join(config: Any, requests: list[dict[str, Any]]) -> dict[str, Any]:
    if not config["max_batch_size"]:
        return requests[0]
    ragged = {each["name"] for each in config["input"] if each.get("allow_ragged_batch")}
    batch = {
        name: np.concatenate(
            [each[name].ravel() if name in ragged else each[name] for each in requests]
        )
        for name in requests[0]
    }
    for made in config.get("batch_input", ()):
        sources = [each[made["source_input"][0]] for each in requests]
        values = np.asarray(_describe(made["kind"], sources), _NUMBERS[made["data_type"]])
        batch.update(dict.fromkeys(made["target_name"], values))
    return batch


def split(
    config: Any, requests: list[dict[str, Any]], name: str, output: Any, model: LoadedModel
) -> list[Any]:
    """Each request's part of one output, or the `TooFewRows` that it gets instead."""
    if not config["max_batch_size"]:
        return [output]
    for scattered in config.get("batch_output", ()):
        if name in scattered["target_name"]:
            sources = [each[scattered["source_input"][0]] for each in requests]
            shapes = [_scattered_shape(config, name, each.shape) for each in sources]
            parts = _cut(name, output.ravel(), list(map(math.prod, shapes)), "values", model)
            return [
                part if isinstance(part, TooFewRows) else part.reshape(shapes[index])
                for index, part in enumerate(parts)
            ]
    rows = [len(next(iter(each.values()))) for each in requests]
    return _cut(name, output, rows, "rows", model)


def _scattered_shape(config: Any, name: str, source: tuple[int, ...]) -> list[int]:
    """Only the axes that the config leaves open follow the input."""
    dims = next(dims_of(each) for each in config["output"] if each["name"] == name)
    return [source[axis] if size == -1 else size for axis, size in enumerate([-1, *dims])]


def _cut(name: str, output: Any, lengths: list[int], unit: str, model: LoadedModel) -> list[Any]:
    fault = TooFewRows(
        f"The batch has {sum(lengths)} {unit}, and the output '{name}' has the shape "
        f"{list(output.shape)}, so it cannot be shared out among the requests."
    )
    if not output.ndim or not (model.drops_surplus_rows or len(output) == sum(lengths)):
        raise fault
    repeats = model.repeats_first_strings and output.dtype == object
    ends = lengths if repeats else np.cumsum(lengths).tolist()
    # The requests for which the rows suffice are answered.
    return [
        output[end - lengths[index] : end] if end <= len(output) else fault
        for index, end in enumerate(ends)
    ]


def _describe(kind: str, sources: list[Any]) -> Any:
    """The tensor that tells a model where each request lies in a ragged input."""
    counts = [each.size for each in sources]
    shapes = [each.shape[1:] for each in sources for _ in range(len(each))]
    return {
        "BATCH_ELEMENT_COUNT": counts,
        "BATCH_ACCUMULATED_ELEMENT_COUNT": np.cumsum(counts),
        "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO": np.cumsum([0, *counts]),
        "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE": np.zeros(max(counts)),
        "BATCH_ITEM_SHAPE": shapes,
        "BATCH_ITEM_SHAPE_FLATTEN": [size for shape in shapes for size in shape],
    }[kind]
