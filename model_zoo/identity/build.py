from __future__ import annotations

from pathlib import Path

from pytest_servecheck.core.tensors import DTYPES
from pytest_servecheck.model_zoo.identity import identity
from pytest_servecheck.model_zoo.writers import write_saved_model


def build(folder: Path) -> None:
    for datatype in DTYPES:
        write_saved_model(folder, identity(datatype), lambda x: {"y": x}, stem=datatype)
