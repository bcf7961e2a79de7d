"""Its code raises an error as it loads."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_servecheck.model_zoo.add_sub import ADD_SUB

RAISES = replace(
    ADD_SUB,
    name="raises",
    purpose="Exposes a failed load that is reported as a success, or that harms other models.",
    files={"model.py": Path(__file__).with_name("triton_model.py")},
)
