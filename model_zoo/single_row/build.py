from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from pytest_servecheck.model_zoo.single_row import MODEL
from pytest_servecheck.model_zoo.writers import write_saved_model


def build(folder: Path) -> None:
    write_saved_model(folder, MODEL, lambda x: {"y": tf.reshape(x[0] * 2, [1, 4])})
