from itertools import count
from typing import Any

import numpy as np


def load(model: Any) -> None:
    model.executions = count(1)


def predict(model: Any, inputs: Any) -> Any:
    x = inputs["x"]
    outputs = {
        "doubled": x * 2,
        "total": x.sum(axis=-1, keepdims=True),
        "batch": np.tile([next(model.executions), len(x)], (len(x), 1)),
    }
    return {name: array.astype(np.int32) for name, array in outputs.items()}
