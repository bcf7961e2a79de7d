"""Runs inside Triton, and writes what it finds there to the log.

It does not answer with a tensor, since tensors are among the things that may be broken.
"""

import importlib
import json
import platform
from typing import Any, Optional

_PACKAGES = ("numpy", "onnxruntime", "torch", "tensorflow", "tensorflow-text", "paddlepaddle")


def _version(package: str) -> Optional[str]:  # noqa: UP045 (old images run Python 3.6)
    try:
        return str(importlib.import_module("importlib.metadata").version(package))
    except ImportError:
        return None


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        stack = {name: _version(name) for name in _PACKAGES}
        stack["python"] = platform.python_version()
        found = {
            "on_gpu": args["model_instance_kind"] == "GPU",
            "stack": {name: version for name, version in stack.items() if version},
        }
        print("servecheck survey: " + json.dumps(found), flush=True)

    def execute(self, requests: Any) -> None:
        raise RuntimeError("This model is only loaded, never called.")
