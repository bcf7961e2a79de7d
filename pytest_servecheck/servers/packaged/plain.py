"""Find a zoo model's code in plain NumPy, which any server's runtime can wrap."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported

PLAIN_FILE = "plain_model.py"


def plain_files(model: Model, server: str) -> Files:
    """What one version holds, with `PLAIN_FILE` in place of Triton's code.

    Raises Unsupported for whatever is written for another server alone, so a changed copy of a
    model never runs with the code or the configuration of the original.
    """
    if model.overrides or (model.native_config and server not in model.native_config):
        raise Unsupported("The check's model has a configuration only for another server.")
    specs = (*model.inputs, *model.outputs)
    if model.decoupled or model.instances > 1 or any(spec.ragged for spec in specs):
        raise Unsupported("The check's model needs a scheduler that this server does not have.")
    files = dict(model.files)
    if model.runtime == "python":
        files[PLAIN_FILE] = _plain_code(files.pop("model.py", None))
    return files


def tensor_metadata(model: Model) -> dict[str, list[dict[str, Any]]]:
    """`inputs` and `outputs`, as the Open Inference Protocol describes them."""
    batch = [-1] if model.max_batch else []
    return {
        side: [
            {"name": spec.name, "datatype": spec.datatype, "shape": [*batch, *spec.shape]}
            for spec in specs
        ]
        for side, specs in (("inputs", model.inputs), ("outputs", model.outputs))
    }


def _plain_code(code: Path | bytes | None) -> Path:
    if isinstance(code, Path):
        plain = code.with_name(f"plain_{code.name.removeprefix('triton_').removeprefix('plain_')}")
        if plain.is_file():
            return plain
    raise Unsupported("The check's model has code only for Triton's Python backend.")
