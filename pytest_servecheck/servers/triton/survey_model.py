"""Runs inside Triton, and writes what it finds there to the log.

It does not answer with a tensor, since tensors are among the things that may be broken.
"""

import importlib
import json
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any, Optional

import triton_python_backend_utils as pb_utils

_PACKAGES = (
    *("numpy", "onnxruntime", "torch", "tensorflow", "tensorflow-text", "paddlepaddle"),
    *("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x"),
)


def _version(package: str) -> Optional[str]:  # noqa: UP045 (old images run Python 3.6)
    try:
        return str(importlib.import_module("importlib.metadata").version(package))
    except ImportError:
        return None


def _print_packages() -> None:
    """A few to a line, since a container's log cuts a long line up."""
    with suppress(ImportError):
        installed = importlib.import_module("importlib.metadata").distributions()
        pins = []
        for each in installed:
            # One that is half removed has no metadata to read.
            with suppress(Exception):
                pins.append(each.metadata["Name"] + "==" + each.version)
        for start in range(0, len(pins), 40):
            print("servecheck packages: " + " ".join(pins[start : start + 40]), flush=True)


def _backends() -> str:
    """The folders beside the Python backend's that hold a backend."""
    home = Path(pb_utils.__file__).parent.parent
    files = [*home.glob("*/libtriton_*.so"), *home.glob("*/model.py")]
    return " ".join(sorted({file.parent.name for file in files}))


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        _print_packages()
        stack = {name: _version(name) for name in _PACKAGES}
        stack["python"] = platform.python_version()
        stack["backends"] = _backends()
        found = {
            "on_gpu": args["model_instance_kind"] == "GPU",
            "stack": {name: version for name, version in stack.items() if version},
        }
        print("servecheck survey: " + json.dumps(found), flush=True)

    def execute(self, requests: Any) -> None:
        raise RuntimeError("This model is only loaded, never called.")
