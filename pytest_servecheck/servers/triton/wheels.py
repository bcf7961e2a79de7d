"""The real tritonserver, with the Python backend only, from NVIDIA's nvidia-pytriton wheels."""

from __future__ import annotations

import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from pytest_servecheck.core.launch import Progress
from pytest_servecheck.environments.cache import cached
from pytest_servecheck.environments.installer import unpack_wheel

_GLIBC = "2.35"
_STUB = "triton_python_backend_stub"
# In order of preference. 3.13 is of no use: it has no NumPy 1, which these stubs need.
_TO_3_11 = ("3.11", "3.10", "3.9", "3.8")
_TO_3_12 = ("3.11", "3.12", "3.10", "3.9", "3.8")


@dataclass(frozen=True)
class Wheel:
    version: str
    pythons: tuple[str, ...]
    sha256: str

    @property
    def requirement(self) -> str:
        return f"nvidia-pytriton=={self.version}"


# By server version.
WHEELS = {
    "2.36.0": Wheel(
        "0.4.0", _TO_3_11, "f73635b2a36b8bab5785d0bb58b1dd7472dc5d3f152ec50d19edd2cedc9b674d"
    ),
    "2.39.0": Wheel(
        "0.4.2", _TO_3_11, "8f79e8bda28961a49d5c64474c17664e10b1bb08018b7ee7bcbd81bcff86e266"
    ),
    "2.41.0": Wheel(
        "0.5.0", _TO_3_11, "f46a3c03fb0893948f57c1d5470998a6f403f2c8036d7af944c817a8fba31a46"
    ),
    "2.43.0": Wheel(
        "0.5.3", _TO_3_11, "2530bbd0ce56b86cb59efa64493d62f3a0f4f203d1b94179759a55955fd5b5c8"
    ),
    "2.46.0": Wheel(
        "0.5.8", _TO_3_12, "cd3cdfb704db3a01f857adc97fea77d5413c9f9e89f9b7add91c9d16a0bec7f8"
    ),
    "2.49.0": Wheel(
        "0.5.11", _TO_3_12, "4f3e20b0e10e1f3dc9190a15be51fe308b796c11d1f018cb34b9915ca2cb54c9"
    ),
    "2.51.0": Wheel(
        "0.7.0", _TO_3_12, "21f063ff93bb426d0c06b7a55e7eb9efcfe62c0dddd9a908e9877e18710128df"
    ),
}


def platform_obstacle() -> str | None:
    """Why the wheels cannot run on this machine."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return f"it needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}"
    library, version = platform.libc_ver()
    if library != "glibc" or Version(version) < Version(_GLIBC):
        return f"it needs glibc {_GLIBC} or later, and this machine has {version or 'none'}"
    return None


def install_server(wheel: Wheel, python: str, progress: Progress) -> Path:
    """The folder with `bin/` and `backends/`, its stub chosen for this Python version."""
    inner = Path("pytriton/tritonserver")

    def build(folder: Path) -> None:
        progress(f"downloading {wheel.requirement}, 40 to 55 MB (once)")
        platform_tag = f"x86_64-manylinux_{_GLIBC.replace('.', '_')}"
        unpack_wheel(wheel.requirement, wheel.sha256, platform_tag, folder)
        server = folder / inner
        stubs = server / "python_backend_stubs"
        (stubs / python / _STUB).replace(server / "backends/python" / _STUB)
        shutil.rmtree(stubs)
        for program in ("bin/tritonserver", f"backends/python/{_STUB}"):
            (server / program).chmod(0o755)

    return cached(f"pytriton{wheel.version}-python{python}", build, progress) / inner
