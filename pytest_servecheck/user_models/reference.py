"""The user's own truth: a function or a model file that each answer is held against."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from pytest_servecheck.core.tensors import FLOATS, Array, Tensors, as_tensor, datatype_of
from pytest_servecheck.user_models.images import is_image, with_colours_reversed
from pytest_servecheck.user_models.own_comparisons import function_at
from pytest_servecheck.user_models.signature import bad_setting
from pytest_servecheck.user_models.variety import first_file, with_file

_Function = Callable[[dict[str, Array]], Any]


class ReferenceBroke(Exception):
    """It raised on this input, which may lie outside its domain."""


class Reference:
    def __init__(self, place: str) -> None:
        self.label = Path(place).name
        self._function = load_reference(place)

    def __call__(self, inputs: Tensors, served: Tensors) -> Tensors:
        """Its outputs, with numbers in the datatypes of the `served` ones."""
        try:
            given = self._function({name: array.copy() for name, array in inputs.items()})
        except (Exception, SystemExit) as error:
            raise ReferenceBroke(f"{type(error).__name__}: {error}") from None
        if not isinstance(given, Mapping) or not given:
            observed = f"The reference {self.label} returned {type(given).__name__}, or nothing."
            raise bad_setting(observed, "Return a dict of arrays, by the outputs' names.")
        # A model file may have outputs that its server does not give.
        strays = given.keys() - served.keys()
        if strays and (len(strays) == len(given) or not self.label.endswith(".onnx")):
            names = ", ".join(sorted(map(str, strays)))
            observed = f"The reference {self.label} gives {names}; the model gives {[*served]}."
            raise bad_setting(observed, "Use the names of the model's outputs.")
        try:
            return {k: _like(given[k], array) for k, array in served.items() if k in given}
        except (TypeError, ValueError) as error:
            raise bad_setting(f"The reference {self.label} returned no arrays: {error}") from None


def load_reference(place: str) -> Callable[..., Any]:
    label = Path(place).name
    try:
        return _load(place)
    except ModuleNotFoundError as error:
        fix = f"Install {error.name} where pytest runs. The reference does not run in the server."
        raise bad_setting(f"The reference {label} needs {error.name}.", fix) from None
    except (Exception, SystemExit) as error:
        raise bad_setting(f"The reference {label} cannot be loaded: {error!r}") from None


def misreadings(inputs: Tensors) -> Iterator[tuple[Tensors, str, str]]:
    """Usual ways to get a request wrong, each with its cause and fix."""
    colours = "The colour order of {} is swapped, BGR for RGB", "Reverse the channels."
    for name, array in inputs.items():
        if is_image(file := first_file(array)):
            changed = with_file(array, with_colours_reversed(file))
            yield {**inputs, name: changed}, colours[0].format(name), colours[1]
        for axis in (axis for axis, size in enumerate(array.shape) if size == 3 and array.ndim > 2):
            yield {**inputs, name: np.flip(array, axis)}, colours[0].format(name), colours[1]
            moved = np.moveaxis(array, axis, -1 if axis < array.ndim - 1 else -3)
            cause = f"{name} is reshaped where it should be transposed"
            yield {**inputs, name: moved.reshape(array.shape)}, cause, "Transpose it."
        if datatype_of(array) in FLOATS:
            for factor, state in ((255, "is missing"), (1 / 255, "is applied once too often")):
                scaled = (array * factor).astype(array.dtype)
                cause = f"The scale of 1/255 on {name} {state}"
                yield {**inputs, name: scaled}, cause, "Scale it as the reference does."
    for (one, first), (other, second) in combinations(inputs.items(), 2):
        if (first.dtype, first.shape) == (second.dtype, second.shape):
            cause = f"The inputs {one} and {other} are swapped"
            yield {**inputs, one: second, other: first}, cause, "Bind each to its own argument."


def _load(place: str) -> _Function:
    if not place.endswith(".onnx"):
        return function_at(place)
    import onnxruntime

    session = onnxruntime.InferenceSession(place, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]

    def run(inputs: dict[str, Array]) -> dict[str, Any]:
        # Of bytes, ONNX Runtime would take their repr.
        decode = np.vectorize(bytes.decode, otypes=[object])
        feed = {k: decode(v) if v.dtype == object else v for k, v in inputs.items()}
        return dict(zip(names, session.run(names, feed), strict=True))

    return run


def _like(values: Any, served: Array) -> Array:
    """Python's numbers have no width. A cast that loses a value would hide that very fault."""
    array = as_tensor(values)
    if "BYTES" in (datatype_of(array), datatype_of(served)):
        return array
    with np.errstate(all="ignore"):
        cast = array.astype(served.dtype)
    is_rounding = datatype_of(array) in FLOATS and datatype_of(served) in FLOATS
    return cast if is_rounding or np.array_equal(cast, array) else array
