"""A stateful model: the running total of a sequence.

Each instance keeps one total and never looks at the sequence's id, so only the server keeps
sequences apart.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec

SLOTS = 2


def _sequence_batching(idle_limit_s: float) -> dict[str, str]:
    return {
        "triton": f"""sequence_batching {{
            max_sequence_idle_microseconds: {round(idle_limit_s * 1e6)}
            control_input {{
                name: "start"
                control {{ kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] }}
            }}
        }}"""
    }


ACCUMULATOR = Model(
    name="accumulator",
    purpose="Exposes sequences that are mixed, moved between instances, or never let go.",
    inputs=(TensorSpec("x", "INT32", (1,)),),
    outputs=(TensorSpec("total", "INT32", (1,)),),
    files={"model.py": Path(__file__).with_name("triton_model.py")},
    max_batch=1,
    instances=SLOTS,
    # Longer than any deadline, so that a slot that is not let go shows as a hang.
    native_config=_sequence_batching(3600),
)
# One slot, which a sequence loses as soon as it pauses.
FORGETFUL = replace(
    ACCUMULATOR, name="accumulator_forgetful", instances=1, native_config=_sequence_batching(0.1)
)
