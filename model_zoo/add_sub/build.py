from __future__ import annotations

from pathlib import Path

from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.writers import write_saved_model


def build(folder: Path) -> None:
    write_saved_model(folder, ADD_SUB, lambda a, b: {"sum": a + b, "difference": a - b})
