"""Tell rounding from a real difference, by our limits or by the user's."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Literal

import numpy as np

from pytest_servecheck.core.compare import Tolerance, assert_tensor_equal, mismatches
from pytest_servecheck.core.model_settings import Comparison, ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import FLOATS, Array, datatype_of
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.signature import bad_setting

# "same": one computation, done again. "other": another batch size or machine, so other kernels.
Computation = Literal["same", "other"]

# The most that rounding explains, as a share of a value plus its tensor's scale. An FP64 output
# often comes from FP32 arithmetic, and on a GPU an FP32 output from FP16 or TF32.
_ROUNDING = {
    "same": {"FP16": 2e-3, "BF16": 2e-2, "FP32": 5e-5, "FP64": 5e-5},
    "other": {"FP16": 1e-2, "BF16": 5e-2, "FP32": 1e-3, "FP64": 1e-3},
}
_GPU_ROUNDING = {"same": 2e-3, "other": 5e-3}
_SENTINEL = 1e4


class Comparer:
    """Compares the outputs of one model."""

    def __init__(self, settings: ModelSettings, device: str) -> None:
        self._settings = settings
        self._on_cpu = device == "cpu"
        # A lone value near zero says nothing of the size of the numbers that it was summed from.
        self._scales: dict[str, float] = {}

    def learn_scale(self, name: str, values: Array) -> None:
        if datatype_of(values) in FLOATS:
            self._scales[name] = max(self._scales.get(name, 0.0), _scale(values))

    def assert_agree(self, name: str, actual: Array, expected: Array, kind: Computation) -> None:
        __tracebackhide__ = True
        own = self._settings.comparison(name) or Comparison()
        if own.function:
            _assert_by_function(own.function, name, actual, expected)
        by_meaning = own.function or own.cosine or own.top_k
        limits = (own.relative, own.absolute, own.mismatches)
        is_alike = (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if not is_alike:
            if not own.function:
                assert_tensor_equal({name: actual}, name, expected)
            return
        is_text = datatype_of(expected) == "BYTES"
        if not by_meaning or limits != (None, None, None) or (is_text and not own.function):
            self._assert_close(name, actual, expected, own, kind)
        if own.cosine and not is_text:
            _assert_cosine(own.cosine, name, actual, expected)
        if own.top_k and not is_text:
            _assert_top_k(own.top_k, name, actual, expected)

    def _assert_close(
        self, name: str, actual: Array, expected: Array, own: Comparison, kind: Computation
    ) -> None:
        tolerance, datatype = None, datatype_of(expected)
        if own.relative is not None or own.absolute is not None:
            tolerance = Tolerance(own.relative or 0.0, own.absolute or 0.0)
            # A tolerance for the whole model is not meant for ids; one for this output is.
            if self._settings.output(name).compare and "INT" in datatype:
                actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        elif datatype in FLOATS:
            share = max(_ROUNDING[kind][datatype], 0 if self._on_cpu else _GPU_ROUNDING[kind])
            tolerance = Tolerance(share, share * max(self._scales.get(name, 0), _scale(expected)))
        if mismatches(actual, expected, tolerance).sum() <= (own.mismatches or 0) * expected.size:
            return
        try:
            assert_tensor_equal({name: actual}, name, expected, tolerance=tolerance)
        except CheckFailed as failure:
            if tolerance:
                failure.observed += (
                    f" The largest difference is {_largest_difference(actual, expected):.3g}; "
                    f"allowed is {tolerance.absolute:.2g} + {tolerance.relative:.2g} * |value|."
                )
            raise


def measure_noise(pairs: Iterable[tuple[Answer, Answer]], names: Sequence[str]) -> dict[str, float]:
    """The largest difference in each float output, over pairs of answers that agree."""
    noise: dict[str, float] = {}
    for one, other in pairs:
        for ours, theirs in zip(one.responses, other.responses, strict=False):
            for name in (name for name in names if name in ours and name in theirs):
                if datatype_of(ours[name]) in FLOATS and ours[name].shape == theirs[name].shape:
                    size = _largest_difference(ours[name], theirs[name])
                    noise[name] = max(noise.get(name, 0.0), size)
    return noise


def describe_noise(
    when: str, pairs: Iterable[tuple[Answer, Answer]], names: Sequence[str]
) -> list[str]:
    sizes = [f"{name} {size:.2g}" for name, size in measure_noise(pairs, names).items()]
    return [f"The largest difference {when}: {', '.join(sizes)}."] if sizes else []


def _scale(values: Array) -> float:
    """The root mean square, less sentinels such as a mask's -1e9, which would excuse anything."""
    sizes = np.abs(values.astype(np.float64)).ravel()
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0
    usual = sizes[
        (sizes < _SENTINEL) | (sizes < _SENTINEL * np.quantile(sizes, 0.01, method="lower"))
    ]
    return float(usual.max() * np.sqrt(np.mean(np.square(usual / usual.max()))))


def _largest_difference(actual: Array, expected: Array) -> float:
    with np.errstate(all="ignore"):
        sizes = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0.0))


def _vectors(values: Array) -> Array:
    length = values.shape[-1] if values.ndim else 1
    return values.astype(np.float64).reshape(values.size // max(length, 1), length)


def _assert_cosine(least: float, name: str, actual: Array, expected: Array) -> None:
    ours, theirs = _vectors(actual), _vectors(expected)
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        cosines = np.nan_to_num((ours * theirs).sum(axis=1) / lengths)
    cosines[np.isclose(ours, theirs, rtol=0, atol=0, equal_nan=True).all(axis=1)] = 1
    if (worst := cosines.min(initial=1)) < least:
        observed = f"{name} has a cosine similarity of {worst:.6g}; the least allowed is {least}."
        raise CheckFailed("wrong values", observed)


def _assert_top_k(count: int, name: str, actual: Array, expected: Array) -> None:
    ours, theirs = (
        np.sort(np.argsort(-_vectors(side), axis=1, kind="stable")[:, :count])
        for side in (actual, expected)
    )
    if (np.isnan(_vectors(actual)) != np.isnan(_vectors(expected))).any():
        raise CheckFailed("wrong values", f"{name} has a NaN on one side only.")
    for row in np.flatnonzero((ours != theirs).any(axis=1)):
        observed = (
            f"The top {count} of {name} are {ours[row].tolist()}; expected {theirs[row].tolist()}."
        )
        raise CheckFailed("wrong values", observed)


def _assert_by_function(place: str, name: str, actual: Array, expected: Array) -> None:
    try:
        verdict = _function(place)(actual.copy(), expected.copy())
    except AssertionError as error:
        observed = f"{place} finds that {name} differs."
        raise CheckFailed("wrong values", observed, evidence=str(error).strip()) from None
    except Exception as error:
        raise bad_setting(f"{place} broke: {type(error).__name__}: {error}") from None
    if not isinstance(verdict, bool | np.bool_):
        # A function that forgot its `return` must not pass everything.
        observed = f"{place} returned {type(verdict).__name__}."
        raise bad_setting(observed, "Return True where the two agree, and False where they do not.")
    if not verdict:
        raise CheckFailed("wrong values", f"{place} finds that {name} differs.")


@cache
def _function(place: str) -> Callable[[Array, Array], object]:
    """Not imported, which would write bytecode beside a file that may lie among the models."""
    file, _, name = place.rpartition(":")
    defined = runpy.run_path(file)
    if name not in defined:
        raise NameError(f"the file does not define {name}")
    function: Callable[[Array, Array], object] = defined[name]
    return function
