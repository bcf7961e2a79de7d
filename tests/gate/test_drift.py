"""Drift against rounding, noise and the user's own tolerance."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_servecheck.core.tensors import as_tensor
from tests.gate.recorded import answers, judge

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(size=(2, 50)).astype(np.float32)


def gate(folder, old, new, noise=0.0, device="cpu", unsteady=(), **model):
    facts = {"noise": {"y": noise}, "device": device, "unsteady": list(unsteady)}
    sides = (answers(folder, values, **facts) for values in (old, new))
    return judge(folder, *sides, models={"m": model})


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([1, 3, 1000]),
    scale=st.sampled_from([1e-3, 1, 1e3]),
    dtype=st.sampled_from([np.float16, np.float32, np.float64]),
    device=st.sampled_from(["cpu", "gpu"]),
)
def test_a_shift_of_one_percent_blocks_and_rounding_does_not(
    tmp_path_factory, seed, size, scale, dtype, device
):
    folder, random = tmp_path_factory.mktemp("drift"), np.random.default_rng(seed)
    old = (scale * random.uniform(0.5, 2, size) * random.choice([-1, 1], size)).astype(dtype)
    rounded = np.nextafter(old, random.choice([-np.inf, np.inf], size).astype(dtype))

    assert not gate(folder, old, (old * 1.01).astype(dtype), device=device)[0].safe
    assert gate(folder, old, rounded, device=device)[0].safe


def test_drift_is_measured_and_placed(tmp_path):
    old, new = np.float32([[1, 4, 2], [3, 1, 2]]), np.float32([[1.5, 4, 2], [3, 1, 4]])

    _, result = gate(tmp_path, old, new)

    [drift] = result.drift
    assert (drift.differing, drift.values) == (2, 6)
    assert (drift.largest_absolute, drift.largest_relative) == (2, 1)
    assert drift.where == "request 1, y[1, 2], from 2 to 4"
    assert (drift.quantiles[0], drift.quantiles[-1]) == (0, 2)


@pytest.mark.parametrize(
    ("old", "new", "symptom"),
    [
        (LOGITS, np.where(LOGITS.max() == LOGITS, np.nan, LOGITS).astype(np.float32), "drift"),
        (np.int64([2**53, 7]), np.int64([2**53 + 1, 7]), "drift"),
        (as_tensor(["a", "b"]), as_tensor(["a", "B"]), "drift"),
        (np.bool_([True]), np.bool_([False]), "drift"),
        (np.float32([-1e9, 0.5]), np.float32([-1e9, 0.6]), "drift"),
        (np.float16([-65504, 1, 2]), np.float16([-65504, 1.01, 2.02]), "drift"),
        (np.float32(1).reshape(()), np.float32(2).reshape(()), "drift"),
        (LOGITS, LOGITS.astype(np.float16), "changed output"),
        (LOGITS, LOGITS[..., None], "changed output"),
        (np.float32([np.nan, np.inf, 0]), np.float32([np.nan, np.inf, 0]), None),
    ],
)
def test_what_counts_as_a_change(tmp_path, old, new, symptom):
    verdict, result = gate(tmp_path, old, new)

    assert (result.symptom, verdict.safe, verdict.models_compared) == (symptom, not symptom, 1)
    assert type(result).model_validate_json(result.model_dump_json()) == result


@pytest.mark.parametrize(
    ("shift", "options", "safe"),
    [
        (0.008, {}, False),
        (0.002, {"noise": 0.001}, True),
        (0.02, {"noise": 0.004}, False),
        (0.02, {"compare": {"absolute": 0.05}}, True),
        (1e-5, {"compare": {"absolute": 0}}, False),
        (1e-5, {"compare": {"absolute": 0}, "noise": 1e-5}, True),
        (5.0, {"compare": {"top-k": 3}}, True),
    ],
)
def test_drift_must_pass_both_tolerance_and_noise(tmp_path, shift, options, safe):
    assert gate(tmp_path, LOGITS, LOGITS + np.float32(shift), **options)[0].safe == safe


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (LOGITS, {"noise": 0.5}),
        (LOGITS, {"random": True}),
        (np.int64([1]), {"unsteady": ["y"]}),
        (np.zeros((0, 3), np.float32), {}),
        (np.float32([np.nan, np.nan]), {}),
        (np.float32([-1e9, -1e9, -1e9, 0.5]), {"noise": 0.2}),
    ],
)
def test_outputs_that_could_hide_a_shift_do_not_count_as_compared(tmp_path, values, options):
    verdict, result = gate(tmp_path, values, values, **options)

    assert (verdict.models_compared, verdict.safe, result.outcome.value) == (0, False, "not-run")
