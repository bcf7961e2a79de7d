from typing import Any


def load(model: Any) -> None:
    model.factor = int((model.folder / "factor.txt").read_text()) * int(model.parameters["factor"])


def predict(model: Any, inputs: Any) -> Any:
    return {"y": inputs["x"] * model.factor}
