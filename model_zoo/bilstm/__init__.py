"""A text classifier: an embedding and a bidirectional LSTM, from 50 tokens to one score."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Array, Tensors, TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats, pattern

VOCABULARY, WIDTH, UNITS, STEPS = 20, 4, 3, 50

EMBEDDING = pattern(VOCABULARY, WIDTH, salt=8)
# Forwards, then backwards. Each holds the gates in the order input, forget, cell, output.
KERNELS = pattern(2, 4 * UNITS, WIDTH, salt=9)
RECURRENT = pattern(2, 4 * UNITS, UNITS, salt=10)
BIASES = pattern(2, 4 * UNITS, salt=11)
HEAD = pattern(2 * UNITS, 1, salt=12) * 4


def _sigmoid(values: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-values)))


def _last_state(steps: Array, direction: int) -> Array:
    state = cell = np.zeros((steps.shape[1], UNITS), np.float32)
    for step in steps:
        gates = step @ KERNELS[direction].T + state @ RECURRENT[direction].T + BIASES[direction]
        admit, keep, candidate, emit = np.split(gates, 4, axis=1)
        cell = _sigmoid(keep) * cell + _sigmoid(admit) * np.tanh(candidate)
        state = _sigmoid(emit) * np.tanh(cell)
    return state


def _answer(inputs: Tensors) -> Tensors:
    steps = EMBEDDING[inputs["tokens"].T]
    return {"score": np.hstack([_last_state(steps, 0), _last_state(steps[::-1], 1)]) @ HEAD}


MODEL = Model(
    name="bilstm",
    purpose="Exposes a batch axis taken for the time axis, and control flow that does not run.",
    inputs=(TensorSpec("tokens", "INT32", (STEPS,)),),
    outputs=(TensorSpec("score", "FP32", (1,)),),
    max_batch=8,
    sample={"tokens": (np.arange(3 * STEPS, dtype=np.int32) ** 2 % 97 % VOCABULARY).reshape(3, -1)},
    reference=_answer,
)
BILSTM = in_formats(MODEL, Path(__file__).parent)
