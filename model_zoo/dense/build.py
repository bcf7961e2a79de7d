from __future__ import annotations

from pathlib import Path

import tensorflow as tf
from onnx.helper import make_node

from pytest_servecheck.model_zoo.dense import MODEL, WEIGHTS
from pytest_servecheck.model_zoo.writers import write_onnx, write_saved_model, write_torchscript

_FORWARD = """
def forward(self, x):
    return torch.matmul(torch.relu(torch.matmul(x, self.w1) + self.b1), self.w2) + self.b2
"""


def build(folder: Path) -> None:
    nodes = [
        make_node("Gemm", ["x", "w1", "b1"], ["linear"]),
        make_node("Relu", ["linear"], ["hidden"]),
        make_node("Gemm", ["hidden", "w2", "b2"], ["y"]),
    ]
    write_onnx(folder, MODEL, nodes, WEIGHTS)
    write_torchscript(folder, _FORWARD, WEIGHTS)
    w1, b1, w2, b2 = variables = [tf.Variable(array, name=name) for name, array in WEIGHTS.items()]
    write_saved_model(folder, MODEL, lambda x: {"y": tf.nn.relu(x @ w1 + b1) @ w2 + b2}, variables)
