import os
from typing import Any


def predict(model: Any, inputs: Any) -> Any:
    if (inputs["x"] < 0).any():
        os._exit(1)
    return {"y": inputs["x"]}
