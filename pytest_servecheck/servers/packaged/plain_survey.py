"""Runs inside the server, and writes what it finds there to the log."""

import ctypes
import json
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distributions, version
from typing import Any

_PACKAGES = (
    *("numpy", "scikit-learn", "pandas", "xgboost", "lightgbm", "torch", "tensorflow"),
    *("fastapi", "grpcio", "protobuf", "pydantic", "uvicorn", "uvloop"),
)


def load(model: Any) -> None:
    # A few to a line, since a container's log cuts a long line up.
    pins = [f"{each.metadata['Name']}=={each.version}" for each in distributions() if each.version]
    for start in range(0, len(pins), 40):
        print(f"servecheck packages: {' '.join(pins[start : start + 40])}", flush=True)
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
