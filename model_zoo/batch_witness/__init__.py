"""Says of each request which batch it ran in, so that a merge is proved and not assumed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Batching, Model
from pytest_servecheck.core.tensors import Array, Tensors, TensorSpec

MAX_BATCH = 8
PREFERRED_SIZE = 3
# A full batch ends this delay at once, so a sound server never waits it out.
LONG_DELAY_S = 10
BRIEF_DELAY_S = 0.2
# How many requests each of its warm-up files for TensorFlow Serving holds.
WARM_UP_REQUESTS = 3


def rows(count: int, *, caller: int = 0, length: int = 4) -> Array:
    """Distinct and not zero, across callers too: zeros hide padding, and equal rows a swap."""
    values = np.arange(1, count * length + 1, dtype=np.int32).reshape(count, length)
    return values + np.int32(1000 * caller)


def _reference(inputs: Tensors) -> Tensors:
    x = inputs["x"]
    return {"doubled": x * 2, "total": x.sum(axis=1, keepdims=True, dtype=np.int32)}


WITNESS = Model(
    name="batch_witness",
    purpose="Exposes rows that are swapped, padded or stale, and a batch that never formed.",
    inputs=(TensorSpec("x", "INT32", (-1,)),),
    outputs=(
        TensorSpec("doubled", "INT32", (-1,)),
        TensorSpec("total", "INT32", (1,)),
        # In each row: the number of the execution, counted from 1, and the rows that it had.
        TensorSpec("batch", "INT32", (2,)),
    ),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    max_batch=MAX_BATCH,
    batching=Batching(),
    sample={"x": rows(MAX_BATCH)},
    reference=_reference,
)
PATIENT = replace(WITNESS, name="batch_witness_patient", batching=Batching(LONG_DELAY_S))
BRIEF = replace(WITNESS, name="batch_witness_brief", batching=Batching(BRIEF_DELAY_S))
RAGGED = replace(
    PATIENT, name="batch_witness_ragged", inputs=(replace(WITNESS.inputs[0], ragged=True),)
)
PREFERRING = replace(
    WITNESS, name="batch_witness_preferring", batching=Batching(LONG_DELAY_S, (PREFERRED_SIZE,))
)
# As patient, and a request may name its priority and its time-out. Triton lets a request
# only shorten the default time-out, and ignores the request's where the model has none.
SCHEDULED = replace(
    WITNESS,
    name="batch_witness_scheduled",
    batching=None,
    native_config={
        "triton": f"""dynamic_batching {{
            max_queue_delay_microseconds: {LONG_DELAY_S * 10**6}
            priority_levels: 2
            default_priority_level: 2
            default_queue_policy {{
                allow_timeout_override: true
                default_timeout_microseconds: {3600 * 10**6}
            }}
        }}"""
    },
)
