"""How far a model's outputs moved, held against its tolerance and the baseline's noise."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from pytest_servecheck.core.compare import EXACT, mismatches
from pytest_servecheck.core.masking import mask as mask_secrets
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import FLOATS, Array, datatype_of
from pytest_servecheck.core.text import is_utf8
from pytest_servecheck.gate.columns import Columns, columns_of, shifted_columns
from pytest_servecheck.gate.noise import margin, shifted_under_noise
from pytest_servecheck.gate.pairing import Pair
from pytest_servecheck.report.gate_records import Drift
from pytest_servecheck.user_models.comparison import Comparer
from pytest_servecheck.user_models.measures import meaning_of
from pytest_servecheck.user_models.rounding import errors_of

_QUANTILES = np.linspace(0, 1, 21)
_COLUMNS_NAMED = 6


class DriftMeter:
    """Of one output."""

    def __init__(
        self,
        name: str,
        pairs: Sequence[Pair],
        settings: ModelSettings,
        device: str,
        *,
        batched: bool,
    ) -> None:
        self.name, self.pairs = name, pairs
        self._filled = [each for each in pairs if each.old.size]
        self._batched, self._own = batched, settings.comparison(name)
        self._settings = settings
        self._comparer = Comparer(settings, device, batched=batched)
        self.rounding = self._comparer.rounding(name)
        for pair in pairs:
            self._comparer.learn_scale(name, pair.old)

    def measure(self, noise: float) -> Drift:
        """Raises CheckFailed if the user's own comparison breaks, or cannot fail."""
        name, pairs = self.name, self._filled
        self._comparer.require_able_to_fail(name, [each.old for each in pairs])
        calm = [without_noise(each) for each in pairs]
        differs = [mismatches(new, p.old, EXACT) for new, p in zip(calm, pairs, strict=True)]
        drift = Drift(
            output=name,
            drifted=self._is_past_tolerance(calm),
            values=sum(each.old.size for each in pairs),
            differing=sum(int(mask.sum()) for mask in differs),
            noise=noise,
        )
        if not pairs:
            return drift
        if datatype_of(pairs[0].old) == "BYTES":
            drift.where = self._place(differs) if drift.differing else ""
            return drift
        errors = [errors_of(each.new, each.old) for each in pairs]
        _enter_errors(drift, pairs, errors)
        if meaning_of(name, pairs[0].old, self._settings) != "scores":
            drift.top_class_changed = None
        if any(each.any() for each in errors):
            drift.where = self._place(errors)
            if not self._own and datatype_of(pairs[0].old) in FLOATS:
                self._enter_columns(drift, calm, errors)
        return drift

    def depends_on_input(self, requests: int) -> bool:
        """Whether the baseline's answers to those requests differ, past rounding and noise."""
        alone = [each for each in self.pairs if not each.call.rows]
        # A stream may answer by the number of its responses.
        counts = Counter(each.call.label for each in alone)
        if not counts or len(counts) < requests or len({*counts.values()}) > 1:
            return bool(counts)
        responses = len(alone) // requests
        return any(self._differ(each, alone[n % responses]) for n, each in enumerate(alone))

    def _differ(self, one: Pair, other: Pair) -> bool:
        if (one.old.dtype, one.old.shape) != (other.old.dtype, other.old.shape):
            return True
        if not (one.old.size and datatype_of(one.old) in FLOATS):
            return bool(mismatches(one.old, other.old, EXACT).any())
        limits = self.rounding.limits(one.old, other.old, "same")
        return bool((limits.errors > limits.allowed + np.maximum(margin(one), margin(other))).any())

    def _is_past_tolerance(self, calm: Sequence[Array]) -> bool:
        try:
            for new, pair in zip(calm, self._filled, strict=True):
                self._comparer.assert_agree(self.name, new, pair.old, "other")
        except CheckFailed as failure:
            if failure.symptom == "bad setting":
                raise
            return True
        return False

    def _enter_columns(self, drift: Drift, calm: Sequence[Array], errors: Sequence[Array]) -> None:
        pairs, olds = self._filled, [each.old for each in self._filled]
        limits = [self.rounding.limits(*both, "other") for both in zip(calm, olds, strict=True)]
        moved = list(shifted_columns(olds, calm, limits, batched=self._batched))
        if any(each.old_spread for each in pairs):
            moved += shifted_under_noise(pairs, self.rounding)
        drift.drifted |= bool(moved)
        past = [each.errors > each.allowed for each in limits]
        for columns in columns_of(olds, batched=self._batched):
            moved += [(columns, int(index)) for index in np.flatnonzero(columns.total(past))]
        drift.columns = self._named(moved)
        # The largest error may be the rounding of a large value.
        shares = [size / each.allowed for size, each in zip(errors, limits, strict=True)]
        if drift.drifted:
            drift.where = self._place(shares)

    def _place(self, errors: Sequence[Array]) -> str:
        both = zip(self._filled, errors, strict=True)
        pair, error = max(both, key=lambda each: each[1].max(initial=0))
        worst = int(error.argmax())
        index = ", ".join(str(axis) for axis in np.unravel_index(worst, error.shape))
        old, new = (_shown(side.item(worst)) for side in (pair.old, pair.new))
        values = "" if self._settings.private else f", from {old} to {new}"
        return f"{pair.call.label}, {self.name}[{index}]{values}"

    def _named(self, moved: Sequence[tuple[Columns, int]]) -> list[str]:
        """Along the axis on which they are the smallest share, and none where that is all."""
        olds = [each.old for each in self._filled]
        best: tuple[float, list[str]] = (1, [])
        for columns in columns_of(olds, batched=self._batched)[1:]:
            indices = sorted({index for each, index in moved if each == columns})
            share = len(indices) / columns.total([np.ones(each.shape) for each in olds]).size
            if 0 < share < best[0]:
                names = (columns.name(self.name, index) for index in indices)
                best = share, list(islice(names, _COLUMNS_NAMED + 1))
        return best[1] if len(best[1]) <= _COLUMNS_NAMED else []


def describe_drift(drift: Drift) -> str:
    where = f" in {', '.join(drift.columns)}" if drift.columns else ""
    # Under noise, no single value need show what their mean does.
    what = (
        f"{drift.differing} of {drift.values} values differ"
        if drift.differing
        else "its mean moved"
    )
    parts = [f"{drift.output} drifted{where}: {what}"]
    if drift.largest_absolute is None:
        return f"{parts[0]}, the first at {drift.where}."
    parts += [
        f"the largest error is {drift.largest_absolute:.3g} absolute and "
        f"{drift.largest_relative:.3g} relative, against noise of {drift.noise:.2g}",
        f"the worst is {drift.where}",
    ]
    if drift.top_class_changed is not None:
        parts.append(f"the top class {'changed' if drift.top_class_changed else 'is the same'}")
    return f"{'; '.join(parts)}."


def without_noise(pair: Pair) -> Array:
    """The new values, with the old one wherever noise explains the difference."""
    if pair.old_spread is None:
        return pair.new
    return np.asarray(np.where(errors_of(pair.new, pair.old) <= margin(pair), pair.old, pair.new))


def _enter_errors(drift: Drift, pairs: Sequence[Pair], errors: Sequence[Array]) -> None:
    absolute, sizes = _joined(errors), np.abs(_joined([each.old for each in pairs]))
    finite = np.isfinite(absolute)
    with np.errstate(all="ignore"):
        relative = absolute / sizes
    drift.largest_absolute = float(absolute.max(where=finite, initial=0))
    drift.largest_relative = float(relative.max(where=np.isfinite(relative), initial=0))
    if finite.any():
        drift.quantiles = [float(f"{q:.3g}") for q in np.quantile(absolute[finite], _QUANTILES)]
    if classes := [each for each in pairs if each.old.shape[-1:] > (1,)]:
        drift.top_class_changed = any(
            (_numbers(each.old).argmax(-1) != _numbers(each.new).argmax(-1)).any()
            for each in classes
        )


def _shown(value: object) -> str:
    if isinstance(value, bytes) and is_utf8(value):
        value = mask_secrets(value.decode())
    return f"{value:.6g}" if isinstance(value, float) else repr(value)[:60]


def _numbers(array: Array) -> Array:
    return array.astype(np.float64)


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([_numbers(array).ravel() for array in arrays])
