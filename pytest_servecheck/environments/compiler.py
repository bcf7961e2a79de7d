"""Build small shared libraries with this machine's compiler."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.environments.cache import cached

# Without the C library, the result loads on a system that is older than this one.
FREESTANDING = ("-nostdlib", "-fno-stack-protector")

_FLAGS = ("-shared", "-fPIC", "-O1")
_TIMEOUT_S = 300


def compile_library(source: Path, flags: Sequence[str]) -> Path:
    """The cached library. Raises NotRun where there is none and none can be built."""
    identity = repr([source.read_bytes(), *_FLAGS, *flags, platform.machine()])
    name = f"{source.stem}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def build(folder: Path) -> None:
        command = [*_compiler(source), *_FLAGS, str(source), *flags, "-o", str(folder / "op.so")]
        folder.mkdir()
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise SetupError(f"Compiling {source.name} took over {_TIMEOUT_S} s.") from None
        if done.returncode:
            fix = "Name another compiler in CC or CXX."
            raise SetupError(f"Compiling {source.name} failed.", fix, last_lines(done.stderr))

    return cached(name, build, lambda _: None) / "op.so"


def _compiler(source: Path) -> list[str]:
    if sys.platform != "linux":
        raise NotRun("An op library for a Linux server is built here. Run this on Linux.")
    variable, default, package = (
        ("CC", "cc", "gcc") if source.suffix == ".c" else ("CXX", "c++", "g++")
    )
    command = shlex.split(os.environ.get(variable, "")) or [default]
    if not shutil.which(command[0]):
        raise NotRun(
            f"An op library has to be built, and there is no {command[0]}. "
            f"Install {package}, or name a compiler in {variable}."
        )
    return command
