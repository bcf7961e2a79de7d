import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def predict(model: Any, inputs: Any) -> Any:
    gate = Path(tempfile.gettempdir(), f"servecheck-gate-{inputs['gate'][0]}")
    waiting = gate.exists()
    if waiting and inputs["open"][0]:
        gate.unlink()
    return {"waiting": np.array([waiting])}
