"""A zoo model's folder, as `servecheck_main.py` loads it."""

from __future__ import annotations

import json
from pathlib import Path

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.servers.packaged.plain import plain_files, tensor_metadata


def layout(model: Model, *, gpu: bool) -> Files:
    if model.runtime not in ("python", "sklearn"):
        raise Unsupported(f"KServe has no runtime of its own for {model.runtime} models.")
    if model.versions != (1,):
        raise Unsupported("The server does not claim the feature 'versions'.")
    if model.batching:
        raise Unsupported("The server does not claim the feature 'batching'.")
    files = plain_files(model, "kserve")
    if model.runtime == "sklearn":
        return files
    description = {**tensor_metadata(model), "parameters": dict(model.parameters)}
    return {
        **files,
        "model.py": Path(__file__).with_name("servecheck_runtime.py"),
        "model.json": json.dumps(description).encode(),
    }
