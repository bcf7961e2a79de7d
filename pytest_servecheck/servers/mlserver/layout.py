"""A zoo model's folder in an MLServer repository."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.servers.packaged.plain import plain_files, tensor_metadata

_RUNTIME = Path(__file__).with_name("servecheck_runtime.py")
_IMPLEMENTATIONS = {
    "python": f"{_RUNTIME.stem}.PlainRuntime",
    "sklearn": "mlserver_sklearn.SKLearnModel",
}


def layout(model: Model, *, gpu: bool) -> Files:
    if model.runtime not in _IMPLEMENTATIONS:
        raise Unsupported(f"MLServer has no runtime of its own for {model.runtime} models.")
    if model.batching and model.batching.preferred:
        raise Unsupported("MLServer has no preferred batch sizes.")
    contents = {**plain_files(model, "mlserver")}
    if model.runtime == "python":
        contents[_RUNTIME.name] = _RUNTIME
    files: dict[str, Path | bytes] = {".keep": b""}
    for number in model.versions:
        files |= {f"{number}/{name}": content for name, content in contents.items()}
        files[f"{number}/model-settings.json"] = _settings(model, number).encode()
    return files


def _settings(model: Model, version: int) -> str:
    settings: dict[str, Any] = {
        "name": model.name,
        "implementation": _IMPLEMENTATIONS[model.runtime],
        **tensor_metadata(model),
        "parameters": {"version": str(version), "extra": dict(model.parameters)},
    }
    if model.batching:
        # MLServer counts requests, not rows, and the checks fill a batch with two rows a request.
        requests = max(model.max_batch // 2, 2)
        settings |= {"max_batch_size": requests, "max_batch_time": model.batching.delay_s}
    # A model's own configuration is further members of this object.
    own = model.native_config.get("mlserver")
    return json.dumps(settings)[:-1] + (f", {own}}}" if own else "}")
