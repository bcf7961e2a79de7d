from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from pytest_servecheck.model_zoo.two_signatures import MODEL, OTHER_SIGNATURE
from pytest_servecheck.model_zoo.writers import write_saved_model


def build(folder: Path) -> None:
    others = {OTHER_SIGNATURE: lambda data: {"length": tf.strings.length(data)}}
    write_saved_model(folder, MODEL, lambda data: {"data_bytes": data}, others=others)
