from typing import Any


def load(model: Any) -> None:
    raise ValueError("the weights are not where they should be")
