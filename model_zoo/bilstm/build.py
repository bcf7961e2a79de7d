from __future__ import annotations

from pathlib import Path

import numpy as np
import tensorflow as tf
from onnx.helper import make_node

from pytest_servecheck.core.tensors import Array
from pytest_servecheck.model_zoo.bilstm import (
    BIASES,
    EMBEDDING,
    HEAD,
    KERNELS,
    MODEL,
    RECURRENT,
    STEPS,
    UNITS,
    VOCABULARY,
    WIDTH,
)
from pytest_servecheck.model_zoo.writers import write_onnx, write_saved_model, write_torchscript

_FORWARD = f"""
def forward(self, tokens):
    steps = torch.embedding(self.embedding, tokens.long())
    start = torch.zeros([2, tokens.size(0), {UNITS}], dtype=steps.dtype, device=steps.device)
    weights = [self.w0, self.r0, self.b0, self.zero0, self.w1, self.r1, self.b1, self.zero1]
    _, last, _cell = torch.lstm(steps, [start, start], weights, True, 1, 0.0, False, True, True)
    return torch.matmul(torch.cat([last[0], last[1]], 1), self.head)
"""


def build(folder: Path) -> None:
    _build_onnx(folder)
    weights = {"embedding": EMBEDDING, "head": HEAD}
    for way in (0, 1):
        weights |= {f"w{way}": KERNELS[way], f"r{way}": RECURRENT[way], f"b{way}": BIASES[way]}
        weights[f"zero{way}"] = np.zeros_like(BIASES[way])
    write_torchscript(folder, _FORWARD, weights)
    _build_keras(folder)


def _build_onnx(folder: Path) -> None:
    def reorder(gates: Array) -> Array:
        admit, keep, candidate, emit = np.split(gates, 4, axis=1)
        return np.concatenate([admit, emit, keep, candidate], axis=1)

    nodes = [
        make_node("Gather", ["embedding", "tokens"], ["rows"]),
        make_node("Transpose", ["rows"], ["steps"], perm=[1, 0, 2]),
        make_node(
            "LSTM",
            ["steps", "w", "r", "b"],
            ["", "last"],
            hidden_size=UNITS,
            direction="bidirectional",
        ),
        make_node("Transpose", ["last"], ["by_row"], perm=[1, 0, 2]),
        make_node("Flatten", ["by_row"], ["joined"]),
        make_node("MatMul", ["joined", "head"], ["score"]),
    ]
    weights = {"embedding": EMBEDDING, "w": reorder(KERNELS), "r": reorder(RECURRENT), "head": HEAD}
    weights["b"] = np.hstack([reorder(BIASES), np.zeros_like(BIASES)])
    write_onnx(folder, MODEL, nodes, weights)


def _build_keras(folder: Path) -> None:
    layers = tf.keras.layers
    network = tf.keras.Sequential(
        [
            layers.Input((STEPS,), dtype="int32"),
            layers.Embedding(VOCABULARY, WIDTH),
            layers.Bidirectional(layers.LSTM(UNITS, use_cudnn=False)),
            layers.Dense(1, use_bias=False),
        ]
    )
    both = [each for way in (0, 1) for each in (KERNELS[way].T, RECURRENT[way].T, BIASES[way])]
    network.set_weights([EMBEDDING, *both, HEAD])
    variables = [variable.value for variable in network.variables]
    write_saved_model(folder, MODEL, lambda tokens: {"score": network(tokens)}, variables)
