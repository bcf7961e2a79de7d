from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf

from pytest_servecheck.model_zoo.batch_witness import WARM_UP_REQUESTS, WITNESS, rows
from pytest_servecheck.model_zoo.writers import write_saved_model


def build(folder: Path) -> None:
    executions = tf.Variable(0, name="executions")

    def serve(x: Any) -> Any:
        size = tf.shape(x)[0]
        return {
            "doubled": x * 2,
            "total": tf.reduce_sum(x, axis=-1, keepdims=True),
            "batch": tf.tile([[executions.assign_add(1), size]], [size, 1]),
        }

    write_saved_model(folder, WITNESS, serve, [executions])
    _write_warm_up(folder / "warm_up.tfrecord", b"x")
    _write_warm_up(folder / "wrong_warm_up.tfrecord", b"renamed")


def _write_warm_up(file: Path, input_name: bytes) -> None:
    """Field numbers are those of TensorFlow Serving's prediction_log.proto and predict.proto."""
    entry = _field(1, input_name) + _field(2, tf.make_tensor_proto(rows(1)).SerializeToString())
    prediction_log = _field(6, _field(1, _field(2, entry)))
    with tf.io.TFRecordWriter(str(file)) as writer:
        for _ in range(WARM_UP_REQUESTS):
            writer.write(prediction_log)


def _field(number: int, content: bytes) -> bytes:
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content
