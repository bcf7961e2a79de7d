"""Files of weights, against the sizes that a model expects of them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import (
    COPY_AGAIN,
    head_of,
    is_lfs_pointer,
    require_content,
    size_of,
)
from pytest_servecheck.diagnosis.subject import Findings, Subject

WEIGHTS = "model.weights"


def check_sizes(model: Subject, sizes: Mapping[Path, int], declared_by: str) -> Findings:
    for path, needed in sizes.items():
        try:
            size = size_of(path)
            if size < needed or is_lfs_pointer(head_of(path)):
                require_content(path)
        except ReadError as error:
            yield model.fault(error, WEIGHTS)
            continue
        if size < needed:
            yield model.error(
                WEIGHTS,
                f"{model.show(path)} is cut off.",
                f"{declared_by} needs {needed:,} bytes of it, and it has {size:,}.",
                COPY_AGAIN,
            )
