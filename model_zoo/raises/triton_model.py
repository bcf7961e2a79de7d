from typing import Any


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        raise ValueError("the weights are not where they should be")

    def execute(self, requests: Any) -> Any:
        return []
