from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf
from onnx.helper import make_node

from pytest_servecheck.model_zoo.convolution import KERNEL, MODEL
from pytest_servecheck.model_zoo.writers import write_onnx, write_saved_model, write_torchscript

_FORWARD = """
def forward(self, image):
    return torch.conv2d(image, self.kernel)
"""


def build(folder: Path) -> None:
    weights = {"kernel": KERNEL}
    write_onnx(folder, MODEL, [make_node("Conv", ["image", "kernel"], ["features"])], weights)
    write_torchscript(folder, _FORWARD, weights)
    kernel = tf.Variable(KERNEL.transpose(2, 3, 1, 0), name="kernel")

    def serve(image: Any) -> Any:
        # On a CPU, TensorFlow convolves with the channels last.
        features = tf.nn.conv2d(tf.transpose(image, [0, 2, 3, 1]), kernel, 1, "VALID")
        return {"features": tf.transpose(features, [0, 3, 1, 2])}

    write_saved_model(folder, MODEL, serve, [kernel])
