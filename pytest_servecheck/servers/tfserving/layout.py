"""A model's folder for TensorFlow Serving: a SavedModel in each numbered folder."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.core.files import Files, walk
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.servers.tfserving.config import BATCHING_FILE, BatchingParameters

# The further fields of the model's entry in the server's config. The server ignores this file.
ENTRY_FILE = ".servecheck-entry"

_SAVED_MODEL = "model.savedmodel"


def layout(model: Model, *, gpu: bool) -> Files:
    files: dict[str, Path | bytes | None] = {}
    for version in model.versions:
        for name, content in walk({str(version): _saved_model(model, version)}):
            files[name] = content
        if model.batching:
            parameters = BatchingParameters(model.max_batch, model.batching.delay_s)
            files[f"{version}/{BATCHING_FILE}"] = parameters.text()
    if entry := model.native_config.get("tfserving"):
        files[ENTRY_FILE] = entry.encode()
    # Overrides name a SavedModel's files as Triton lays them out, or as this server does.
    files |= {name.replace(f"/{_SAVED_MODEL}", ""): new for name, new in model.overrides.items()}
    return {name: content for name, content in files.items() if content is not None}


def entry_in(files: Files) -> str:
    entry = files.get(ENTRY_FILE)
    return entry.decode() if isinstance(entry, bytes) else ""


def _saved_model(model: Model, version: int) -> Path:
    """A Python model of the zoo has its twin beside it, or one for each version or datatype."""
    if isinstance(own := model.files.get(_SAVED_MODEL), Path):
        return own
    if isinstance(script := model.files.get("model.py"), Path) and model.inputs:
        for stem in (version, model.inputs[0].datatype, "model"):
            if (twin := script.with_name(f"{stem}.savedmodel")).is_dir():
                return twin
    raise Unsupported(f"TensorFlow Serving runs only SavedModels, and {model.name} has none.")
