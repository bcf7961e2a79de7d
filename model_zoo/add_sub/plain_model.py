from typing import Any


def predict(model: Any, inputs: Any) -> Any:
    return {"sum": inputs["a"] + inputs["b"], "difference": inputs["a"] - inputs["b"]}
