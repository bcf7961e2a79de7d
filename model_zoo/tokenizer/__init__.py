"""Splits text at white space with RegexSplitWithOffsets, an op of TF Text."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec
from pytest_servecheck.model_zoo.formats import in_formats

OP = "RegexSplitWithOffsets"
# TF Text's library with that op.
LIBRARY = "tensorflow_text/python/ops/_regex_split_ops.so"


def _answer(inputs: Tensors) -> Tensors:
    rows = [list(re.finditer(rb"\S+", text)) for text in inputs["text"]]
    words = [word for row in rows for word in row]
    return {
        "tokens": np.array([word[0] for word in words], dtype=object),
        "starts": np.array([word.start() for word in words], dtype=np.int64),
        "counts": np.array([len(row) for row in rows], dtype=np.int64),
    }


MODEL = Model(
    name="tokenizer",
    purpose="Exposes a missing TF Text library, which may show only at the first request.",
    inputs=(TensorSpec("text", "BYTES", (-1,)),),
    outputs=(
        TensorSpec("tokens", "BYTES", (-1,)),
        TensorSpec("starts", "INT64", (-1,)),
        TensorSpec("counts", "INT64", (-1,)),
    ),
    sample={"text": np.array([b"ready is not  enough", "déjà vu".encode()], dtype=object)},
    reference=_answer,
)
TOKENIZER = in_formats(MODEL, Path(__file__).parent, "tensorflow")["tensorflow"]
