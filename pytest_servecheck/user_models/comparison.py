"""Tell rounding from a real difference, by our limits or by the user's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pytest_servecheck.core.compare import (
    Tolerance,
    assert_tensor_equal,
    extent_of,
    mismatches,
    wrong_values,
)
from pytest_servecheck.core.model_settings import Comparison, ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import FLOATS, Array, Tensors, bytes_tensor, datatype_of
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.differences import explain_difference
from pytest_servecheck.user_models.failures import Failures
from pytest_servecheck.user_models.own_comparisons import (
    assert_by_function,
    assert_cosine,
    assert_top_k,
)
from pytest_servecheck.user_models.rounding import Computation, Rounding, errors_of
from pytest_servecheck.user_models.scales import Scales, usual_values
from pytest_servecheck.user_models.signature import bad_setting


class Comparer:
    """Compares the outputs of one model. With `batched`, axis 0 of each is the batch."""

    def __init__(self, settings: ModelSettings, device: str, *, batched: bool = False) -> None:
        self._settings = settings
        self._on_cpu = device == "cpu"
        self._batched = batched
        self._roundings: dict[str, Rounding] = {}

    def rounding(self, name: str) -> Rounding:
        if name not in self._roundings:
            self._roundings[name] = Rounding(Scales(batched=self._batched), self._on_cpu)
        return self._roundings[name]

    def share_rounding(self, name: str, rounding: Rounding) -> None:
        self._roundings[name] = rounding

    def learn_scale(self, name: str, values: Array) -> None:
        """A lone value near zero says nothing of the size that values have in its place."""
        if datatype_of(values) in FLOATS:
            self.rounding(name).scales.learn(values)

    def assert_agree(
        self, name: str, actual: Array, expected: Array, kind: Computation, *, explain: bool = True
    ) -> None:
        __tracebackhide__ = True
        try:
            self._assert_agree(name, actual, expected, kind)
        except CheckFailed as failure:
            failure.extent = failure.extent or {name: extent_of(actual, expected)}
            if explain and failure.symptom != "bad setting":
                explain_difference(failure, name, actual, expected)
            raise

    def assert_responses(
        self,
        actual: Sequence[Tensors],
        expected: Sequence[Tensors],
        names: Sequence[str],
        kind: Computation,
    ) -> None:
        __tracebackhide__ = True
        if len(actual) != len(expected):
            counts = f"{len(actual)} responses; expected {len(expected)}"
            raise CheckFailed("wrong count", f"The model sent {counts}.")
        with Failures() as failures:
            for got, wanted in zip(actual, expected, strict=True):
                for name in (name for name in names if name in wanted):
                    with failures.part():
                        if name not in got:
                            raise CheckFailed("missing output", f"There is no output {name!r}.")
                        self.assert_agree(name, got[name], wanted[name], kind)

    def require_able_to_fail(self, name: str, answers: Sequence[Array]) -> None:
        """Raises CheckFailed if the user's comparison takes plainly wrong values for these."""
        own, filled = self._settings.comparison(name), [each for each in answers if each.size]
        if not (own and filled):
            return
        for values in filled:
            for wrong in _plainly_wrong(values, own):
                try:
                    self._assert_agree(name, wrong, values, "other")
                except CheckFailed:
                    return
        given = own.model_dump(exclude_none=True)
        keys = ", ".join(f"{key.replace('_', '-')} = {value}" for key, value in given.items())
        raise bad_setting(
            f"The 'compare' of {name} ({keys}) cannot fail: for its shape of "
            f"{list(filled[0].shape)}, it takes values that are plainly wrong.",
            f"Give {name} a 'compare' of its own that suits it, or none.",
        )

    def _assert_agree(self, name: str, actual: Array, expected: Array, kind: Computation) -> None:
        __tracebackhide__ = True
        own = self._settings.comparison(name) or Comparison()
        if own.function:
            assert_by_function(own.function, name, actual, expected)
        datatype = datatype_of(expected)
        # A comparison for the whole model is not meant for ids or text.
        are_scores = datatype in FLOATS or (datatype != "BYTES" and self._is_its_own(name))
        by_meaning = own.function or (are_scores and (own.cosine or own.top_k))
        limits = (own.relative, own.absolute, own.mismatches)
        is_alike = (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if not is_alike:
            if not own.function:
                assert_tensor_equal({name: actual}, name, expected)
            return
        if not by_meaning or limits != (None, None, None):
            if own.relative is None and own.absolute is None and datatype in FLOATS:
                self._assert_rounded(name, actual, expected, own, kind)
            else:
                self._assert_within(name, actual, expected, own)
        if own.cosine and are_scores:
            assert_cosine(own.cosine, name, actual, expected)
        if own.top_k and are_scores:
            assert_top_k(own.top_k, name, actual, expected)

    def _is_its_own(self, name: str) -> bool:
        return self._settings.output(name).compare is not None

    def _assert_rounded(
        self, name: str, actual: Array, expected: Array, own: Comparison, kind: Computation
    ) -> None:
        if actual.tobytes() == expected.tobytes():
            return
        rounding = self.rounding(name)
        limits = rounding.limits(actual, expected, kind)
        differs = np.asarray(limits.errors > limits.allowed)
        if differs.sum() > (own.mismatches or 0) * expected.size:
            failure, first = wrong_values(name, actual, expected, differs), int(differs.argmax())
            failure.observed += (
                f" This one is off by {limits.errors.item(first):.3g}; "
                f"rounding explains {limits.allowed.item(first):.2g}."
            )
            shares = limits.errors / np.maximum(limits.scale, limits.allowed)
            failure.extent = {name: float(min(shares[differs].max(), 1))}
            raise failure
        if not own.mismatches and (flips := rounding.flipped_tops(actual, expected, limits)).any():
            row = np.unravel_index(flips.argmax(), flips.shape)
            index = ", ".join([*map(str, row), ":"])
            raise CheckFailed(
                "wrong values",
                f"The largest value of {name}[{index}] is at {actual[row].argmax()}; expected at "
                f"{expected[row].argmax()}. The two were further apart than a tie.",
            )

    def _assert_within(self, name: str, actual: Array, expected: Array, own: Comparison) -> None:
        tolerance = Tolerance(own.relative or 0.0, own.absolute or 0.0)
        if self._is_its_own(name) and tolerance != Tolerance() and "INT" in datatype_of(expected):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        differs = mismatches(actual, expected, tolerance)
        if differs.sum() > (own.mismatches or 0) * expected.size:
            failure = wrong_values(name, actual, expected, differs)
            if datatype_of(expected) in FLOATS:
                failure.observed += (
                    f" The largest difference is {largest_difference(actual, expected):.3g}; "
                    f"allowed is {tolerance.absolute:.2g} + {tolerance.relative:.2g} * |value|."
                )
            raise failure


def measure_noise(pairs: Iterable[tuple[Answer, Answer]], names: Sequence[str]) -> dict[str, float]:
    """The largest difference in each float output, over pairs of answers that agree."""
    noise: dict[str, float] = {}
    for one, other in pairs:
        for ours, theirs in zip(one.responses, other.responses, strict=False):
            for name in (name for name in names if name in ours and name in theirs):
                if datatype_of(ours[name]) in FLOATS and ours[name].shape == theirs[name].shape:
                    size = largest_difference(ours[name], theirs[name])
                    noise[name] = max(noise.get(name, 0.0), size)
    return noise


def describe_noise(
    when: str, pairs: Iterable[tuple[Answer, Answer]], names: Sequence[str]
) -> list[str]:
    sizes = [f"{name} {size:.2g}" for name, size in measure_noise(pairs, names).items()]
    return [f"The largest difference {when}: {', '.join(sizes)}."] if sizes else []


def largest_difference(actual: Array, expected: Array) -> float:
    errors = errors_of(actual, expected)
    return float(np.max(errors, where=np.isfinite(errors), initial=0.0))


def _plainly_wrong(values: Array, own: Comparison) -> Iterator[Array]:
    """Other answers that the same model could give."""
    datatype = datatype_of(values)
    if datatype == "BYTES":
        yield bytes_tensor([b"?" + each[::-1] for each in values.flat]).reshape(values.shape)
        yield bytes_tensor([b""] * values.size).reshape(values.shape)
        return
    if datatype == "BOOL":
        yield np.asarray(~values)
        return
    numbers, width = usual_values(values), values.shape[-1] if values.ndim else 1
    size = np.abs(numbers).max() or 1.0
    wrong = [numbers / 10, 3 * numbers + 2 * size * np.where(numbers < 0, -1, 1)]
    # An output that is only what a sum left of zero may well have a tolerance above its size.
    wrong.append(numbers + 1e-3)
    # The cosine of lone values sees nothing but their signs, which is no comparison.
    if width > 1 or not own.cosine:
        wrong += [-numbers, 0 * numbers]
    if width > 1:
        ramp = np.broadcast_to(size * np.linspace(-3, 3, width), values.shape)
        wrong += [ramp, -ramp]
    are_shares = datatype in FLOATS and 0 <= numbers.min() <= numbers.max() <= 1
    for each in wrong:
        with np.errstate(all="ignore"):
            cast = np.asarray(np.clip(each, 0, 1) if are_shares else each).astype(values.dtype)
        yield cast
