from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_servecheck.model_zoo.versioned import VERSIONED
from pytest_servecheck.model_zoo.writers import write_saved_model


def build(folder: Path) -> None:
    for version in VERSIONED.versions:
        write_saved_model(folder, VERSIONED, _times(version), stem=str(version))


def _times(version: int) -> Callable[[Any], Any]:
    return lambda x: {"y": x * version}
