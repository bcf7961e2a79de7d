from typing import Any


def predict(model: Any, inputs: Any) -> Any:
    return {"y": inputs["x"]}
