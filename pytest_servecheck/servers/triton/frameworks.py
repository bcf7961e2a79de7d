"""The frameworks that a local server can be given: their packages, and which a model needs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from pytest_servecheck.artifacts.elf import read_library
from pytest_servecheck.artifacts.errors import Damaged, Unread
from pytest_servecheck.artifacts.imports import packages_imported
from pytest_servecheck.artifacts.python_source import top_modules
from pytest_servecheck.core.requirements import package_of, parsed
from pytest_servecheck.servers.triton.model_folder import backend_of, config_of, python_code


@dataclass(frozen=True)
class Framework:
    # Triton's name for its backend.
    backend: str
    module: str
    # The framework's package, then those that are compiled against it, with their versions.
    pins: tuple[tuple[str, str], ...]
    # Folders in site-packages with the shared libraries that an op library needs or is.
    library_folders: tuple[str, ...] = ()
    # A pattern for the names of the libraries in those folders.
    libraries: str = ""
    # What it imports, and does not declare.
    undeclared: tuple[str, ...] = ()


# By the name of the runtime, which is also what `--servecheck-frameworks` takes.
FRAMEWORKS = {
    "onnx": Framework("onnxruntime", "onnxruntime", (("onnxruntime", "1.32.0"),)),
    "torch": Framework(
        "pytorch",
        "torch",
        (("torch", "2.16.0"), ("torchvision", "0.29.2")),
        ("torch/lib",),
        r"lib(torch|c10)\w*\.so",
    ),
    "tensorflow": Framework(
        "tensorflow",
        "tensorflow",
        (("tensorflow", "2.22.0"), ("tensorflow-text", "2.22.0")),
        ("tensorflow", "tensorflow_text/python/ops"),
        r"libtensorflow_\w+\.so[.\d]*|_\w+\.so",
    ),
    "paddle": Framework(
        "paddle", "paddle", (("paddlepaddle", "3.3.1"),), undeclared=("setuptools",)
    ),
}
# Before 24.11 the stub gives empty or corrupt tensors under NumPy 2.
_NUMPY = "numpy<2"
_LAST_OF_NUMPY_1 = ("1.26.4", "1.24.4", "1.21.6")
# An older Python gets the newest versions that it can have.
_PINS_NEED_PYTHON = Version("3.11")


def requirements_for(frameworks: Iterable[str], users_own: Sequence[str], python: str) -> list[str]:
    """Our pins, less those for packages that the user names, and then the user's."""
    named = {_package_of(requirement) for requirement in users_own}
    relation = "==" if Version(python) >= _PINS_NEED_PYTHON else "<="
    ours = [] if any(map(asks_for_numpy_2, users_own)) else [_NUMPY]
    for framework in (FRAMEWORKS[name] for name in frameworks):
        pins = framework.pins
        ours += [package for package in framework.undeclared if package not in named]
        # Packages that are compiled against each other move together, so one pin frees them all.
        is_free = any(package in named for package, _ in pins)
        ours += [
            package if is_free else f"{package}{relation}{version}"
            for package, version in pins
            if package not in named
        ]
    return [*ours, *users_own]


def backend_name(runtime: str) -> str:
    return FRAMEWORKS[runtime].backend if runtime in FRAMEWORKS else runtime


def runtime_of(folder: Path) -> str | None:
    """What runs the model in `folder`, as `Model.runtime` names it, or another backend's name."""
    backend = backend_of(folder)
    return next((name for name, each in FRAMEWORKS.items() if each.backend == backend), backend)


def frameworks_needed(folders: Iterable[Path]) -> tuple[str, ...]:
    """For `StartOptions.frameworks`: what these models run on, and what their code imports."""
    needed: set[str | None] = set()
    for folder in folders:
        modules = set(_imported_modules(folder))
        needed |= {name for name, each in FRAMEWORKS.items() if each.module in modules}
        needed.add(runtime_of(folder))
    return tuple(name for name in FRAMEWORKS if name in needed)


def packages_needed(folder: Path) -> tuple[str, ...]:
    """For `StartOptions.packages`."""
    return packages_imported(_own_code(folder), (folder,))


def frameworks_preloaded(preloads: Iterable[str], origin: Path) -> set[str]:
    """Those that a preload is a library of, or is linked against. `origin` is the server's cwd."""
    names = []
    for preload in preloads:
        if "/" not in preload:
            names.append(preload)
        elif (origin / preload).is_file():
            # Of a file that is no library, the loader will tell.
            with suppress(Damaged, Unread):
                names += read_library(origin / preload).needed
    return {
        name
        for name, each in FRAMEWORKS.items()
        if each.libraries and any(re.fullmatch(each.libraries, library) for library in names)
    }


def _own_code(folder: Path) -> dict[Path, ast.Module]:
    """None of it runs in the server's Python if the model brings an environment."""
    config = config_of(folder)
    is_packed = config and "EXECUTION_ENV_PATH" in config.parameters
    return {} if is_packed else python_code(folder, config)


def _imported_modules(folder: Path) -> Iterator[str]:
    for node in (node for tree in _own_code(folder).values() for node in ast.walk(tree)):
        yield from top_modules(node)


def _package_of(requirement: str) -> str:
    """A build for one kind of device, such as tensorflow-cpu, stands for the package."""
    return package_of(requirement).removesuffix("-cpu").removesuffix("-gpu")


def asks_for_numpy_2(requirement: str) -> bool:
    """A bare `numpy` does not: in NVIDIA's image, pip finds it there and leaves it."""
    if package_of(requirement) != "numpy":
        return False
    wanted = parsed(requirement)
    if wanted is None or wanted.url:
        return True
    named = (each.version.removesuffix(".*") for each in wanted.specifier)
    candidates = [*(each for each in named if each.startswith("1.")), *_LAST_OF_NUMPY_1]
    return not any(wanted.specifier.filter(candidates))
