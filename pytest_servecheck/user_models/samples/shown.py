"""The inputs as a sample shows them, for a model that declares none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pytest_servecheck.core.model_settings import TensorFiles
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import Array, TensorSpec, datatype_of
from pytest_servecheck.user_models.samples.files import blaming, read_side
from pytest_servecheck.user_models.samples.values import is_base64
from pytest_servecheck.user_models.samples.wanted import Unusable, Wanted

_Form = tuple[np.dtype[Any], tuple[int, ...]]


def input_specs(
    files: TensorFiles, parameters: Mapping[str, object] | None = None
) -> list[TensorSpec]:
    specs = []
    try:
        for source, parts in read_side(files, Wanted("inputs", {}, parameters=parameters or {})):
            forms: dict[str, set[_Form]] = {}
            counts, total = Counter[str](), 0
            for part in parts:
                total += 1
                for name, values in part.values.items():
                    with blaming(part.where):
                        array = _array(values)
                    forms.setdefault(name, set()).add((array.dtype, array.shape))
                    counts[name] += 1
            with blaming(source):
                specs += [_spec(name, forms[name], optional=counts[name] < total) for name in forms]
    except CheckFailed as failure:
        failure.observed = f"The model declares no inputs. {failure.observed}"
        raise
    return specs


def _array(values: Any) -> Array:
    array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    if array.dtype != object or any(isinstance(x, str | bytes) or is_base64(x) for x in array.flat):
        return array
    return np.array(array.tolist())


def _spec(name: str, forms: Collection[_Form], *, optional: bool) -> TensorSpec:
    if len({len(shape) for _, shape in forms}) > 1:
        raise Unusable(f"its requests differ in the number of axes of {name}")
    sizes = zip(*(shape for _, shape in forms), strict=True)
    shape = tuple(axis[0] if len(set(axis)) == 1 else -1 for axis in sizes)
    # JSON writes 2.0 as 2, so one request may hold only whole numbers.
    common = np.empty(0, np.result_type(*{dtype for dtype, _ in forms}))
    return TensorSpec(name, datatype_of(common), shape, optional=optional)
