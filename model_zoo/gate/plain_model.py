import tempfile
import time
from pathlib import Path
from typing import Any


def load(model: Any) -> None:
    _wait_at(int(model.parameters.get("gate", 0)))
    if "failure" in model.parameters:
        raise ValueError(model.parameters["failure"])


def predict(model: Any, inputs: Any) -> Any:
    _wait_at(int(inputs["gate"][0]))
    return {"y": inputs["x"]}


def _wait_at(number: int) -> None:
    """With no deadline: plain code runs only on servers that end with the run."""
    gate = Path(tempfile.gettempdir(), f"servecheck-gate-{number}")
    if number:
        gate.touch()
    while gate.exists():
        time.sleep(0.01)
