"""Runs inside the server, and writes what it finds there to the log."""

import ctypes
import json
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

_PACKAGES = (
    *("numpy", "scikit-learn", "pandas", "xgboost", "lightgbm", "torch", "tensorflow"),
    *("fastapi", "grpcio", "protobuf", "pydantic", "uvicorn", "uvloop"),
)


def load(model: Any) -> None:
    stack = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            stack[name] = version(name)
    print("servecheck survey: " + json.dumps({"on_gpu": _has_gpu(), "stack": stack}), flush=True)


def _has_gpu() -> bool:
    """These servers place no model, so what counts is whether the driver gives it a device."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0
