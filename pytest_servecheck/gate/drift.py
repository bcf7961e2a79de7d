"""How far a model's outputs moved, held against its tolerance and the baseline's noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_servecheck.core.compare import EXACT, mismatches
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import FLOATS, Array, datatype_of
from pytest_servecheck.report.gate_records import Drift
from pytest_servecheck.user_models.comparison import Comparer

# A few repeats understate the largest difference that more of them would show.
NOISE_MARGIN = 3
# Noise beyond this share of an output's size would hide a real shift.
LOUDEST_NOISE = 0.01
# Rounding scatters values, so a whole output may move less than a single value may.
_WHOLE_SHIFT = {"FP16": 5e-3, "BF16": 2e-2, "FP32": 5e-3, "FP64": 5e-3}
# From this size on a value may be a mask's, such as -1e9, and say nothing of the others' size.
_SENTINEL = 1e4
_QUANTILES = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class Pair:
    """One output of one response, of the same datatype and shape on both sides."""

    request: int
    old: Array
    new: Array

    @property
    def has_values(self) -> bool:
        """NaN equals NaN here, whatever each side computed on the way to it."""
        is_float = datatype_of(self.old) in FLOATS
        return bool(np.isfinite(_numbers(self.old)).any() if is_float else self.old.size)


def measure_drift(
    name: str, pairs: Sequence[Pair], noise: float, settings: ModelSettings, device: str
) -> Drift:
    """Raises CheckFailed if the user's own comparison breaks."""
    calm = [Pair(each.request, each.old, _without_noise(each, noise)) for each in pairs]
    differs = [mismatches(each.new, each.old, EXACT) for each in calm]
    drift = Drift(
        output=name,
        drifted=_is_past_tolerance(name, calm, settings, device),
        values=sum(each.old.size for each in pairs),
        differing=sum(int(mask.sum()) for mask in differs),
        noise=noise,
    )
    if not drift.values:
        return drift
    if datatype_of(pairs[0].old) == "BYTES":
        drift.where = _place(name, pairs, differs) if drift.differing else ""
        return drift
    errors = [_errors(each) for each in pairs]
    absolute, sizes = _joined(errors), np.abs(_joined([each.old for each in pairs]))
    finite = np.isfinite(absolute)
    with np.errstate(all="ignore"):
        relative = absolute / sizes
    drift.largest_absolute = float(absolute.max(where=finite, initial=0))
    drift.largest_relative = float(relative.max(where=np.isfinite(relative), initial=0))
    drift.where = _place(name, pairs, errors) if absolute.any() else ""
    if finite.any():
        drift.quantiles = [float(f"{q:.3g}") for q in np.quantile(absolute[finite], _QUANTILES)]
    if classes := [each for each in pairs if each.old.size and each.old.shape[-1:] > (1,)]:
        drift.top_class_changed = any(
            (_numbers(each.old).argmax(-1) != _numbers(each.new).argmax(-1)).any()
            for each in classes
        )
    return drift


def is_too_noisy(pairs: Sequence[Pair], noise: float) -> bool:
    return noise > 0 and noise > LOUDEST_NOISE * _typical(_joined([each.old for each in pairs]))


def describe_drift(drift: Drift) -> str:
    parts = [f"{drift.output} drifted: {drift.differing} of {drift.values} values differ"]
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


def _without_noise(pair: Pair, noise: float) -> Array:
    """The new values, with the old one wherever noise explains the difference."""
    if not noise:
        return pair.new
    return np.asarray(np.where(_errors(pair) <= NOISE_MARGIN * noise, pair.old, pair.new))


def _is_past_tolerance(
    name: str, pairs: Sequence[Pair], settings: ModelSettings, device: str
) -> bool:
    comparer = Comparer(settings, device)
    for pair in pairs:
        comparer.learn_scale(name, pair.old)
    try:
        for pair in pairs:
            comparer.assert_agree(name, pair.new, pair.old, "other")
    except CheckFailed as failure:
        if failure.symptom == "bad setting":
            raise
        return True
    datatype = datatype_of(pairs[0].old)
    if settings.comparison(name) or datatype not in FLOATS:
        return False
    errors, old = _joined([_errors(each) for each in pairs]), _joined([each.old for each in pairs])
    counts = (errors > 0) | (np.abs(old) < _SENTINEL)
    moved, size = _root_mean_square(errors[counts]), _root_mean_square(old[counts])
    return moved > _WHOLE_SHIFT[datatype] * size


def _errors(pair: Pair) -> Array:
    """Infinite where one side has a NaN or an infinity that the other lacks."""
    differs = mismatches(pair.new, pair.old, EXACT)
    with np.errstate(all="ignore"):
        sizes = np.abs(_numbers(pair.new) - _numbers(pair.old))
    # Two large integers may differ, and be one float.
    least = 0 if datatype_of(pair.old) in FLOATS else 1
    return np.where(differs, np.where(np.isnan(sizes), np.inf, np.maximum(sizes, least)), 0.0)


def _place(name: str, pairs: Sequence[Pair], errors: Sequence[Array]) -> str:
    pair, error = max(zip(pairs, errors, strict=True), key=lambda both: both[1].max(initial=0))
    worst = int(error.argmax())
    index = ", ".join(str(axis) for axis in np.unravel_index(worst, error.shape))
    old, new = (_shown(side.item(worst)) for side in (pair.old, pair.new))
    return f"request {pair.request}, {name}[{index}], from {old} to {new}"


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(value)[:60]


def _numbers(array: Array) -> Array:
    return array.astype(np.float64)


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([_numbers(array).ravel() for array in arrays])


def _root_mean_square(values: Array) -> float:
    finite = np.abs(values[np.isfinite(values)])
    largest = finite.max(initial=0)
    return float(largest * np.sqrt(np.mean(np.square(finite / largest)))) if largest else 0.0


def _typical(values: Array) -> float:
    """The median of the sizes above zero, which no mask's -1e9 can inflate."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    sizes = sizes[sizes < _SENTINEL] if (sizes < _SENTINEL).any() else sizes
    return float(np.median(sizes)) if sizes.size else 0.0
