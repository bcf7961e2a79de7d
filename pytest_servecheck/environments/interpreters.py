"""Find a Python for a server: the right version, with a shared libpython if it is embedded."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from shutil import which

from pytest_servecheck.core.errors import SetupError

_DESCRIBE = """
import os, sys, sysconfig
print("%d.%d" % sys.version_info[:2])
print(os.path.realpath(sys.executable))
print(os.path.join(sys.base_prefix, "lib"))
print(sysconfig.get_config_var("LIBDIR"))
print(os.path.join(sys.base_prefix, "lib", sysconfig.get_config_var("MULTIARCH") or ""))
"""


@dataclass(frozen=True)
class Python:
    version: str
    executable: Path


@dataclass(frozen=True)
class Interpreter(Python):
    libpython: Path


@cache
def find_python(versions: tuple[str, ...], chosen: str | None = None) -> Python:
    """As `find_interpreter`, for a server that is itself a Python program."""
    if chosen in versions:
        versions, chosen = (chosen,), None
    if found := next(_fitting(versions, chosen), None):
        return found
    raise SetupError(
        f"This server runs on {_either(versions)}, and {_lack(chosen)}.",
        f"Run `uv python install {versions[0]}`. The 'python' setting names one in another place.",
    )


@cache
def find_interpreter(versions: tuple[str, ...], chosen: str | None = None) -> Interpreter:
    """pytest's own Python if it fits, else the first of `versions` that is installed."""
    if chosen in versions:
        versions, chosen = (chosen,), None
    for found in _fitting(versions, chosen):
        if isinstance(found, Interpreter):
            return found
    raise SetupError(
        f"This server embeds {_either(versions)} with a shared libpython, and {_lack(chosen)}.",
        f"Run `uv python install {versions[0]}`, or `apt install python{versions[0]} "
        f"libpython{versions[0]}`. The 'python' setting names one in another place.",
    )


def _fitting(versions: Sequence[str], chosen: str | None) -> Iterator[Python]:
    for candidate in [which(chosen) or chosen] if chosen else _candidates(versions):
        if (found := _describe(candidate)) and found.version in versions:
            yield found


def _either(versions: Sequence[str]) -> str:
    return f"Python {' or '.join(sorted(versions, key=lambda text: int(text[2:])))}"


def _lack(chosen: str | None) -> str:
    return f"{chosen} is not one" if chosen else "none is installed"


def _candidates(versions: Sequence[str]) -> Iterator[str]:
    if "{}.{}".format(*sys.version_info) in versions:
        yield sys.executable
    home = Path(os.environ.get("HOME", "/"))
    data = Path(os.environ.get("XDG_DATA_HOME", home / ".local/share"))
    managers = [
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR", data / "uv/python")),
        Path(os.environ.get("PYENV_ROOT", home / ".pyenv"), "versions"),
    ]
    for version in versions:
        name = f"python{version}"
        yield from filter(None, (which(name, path=folder) for folder in os.get_exec_path()))
        for folder in managers:
            yield from map(str, sorted(folder.glob(f"*/bin/{name}")))


def _describe(program: str) -> Python | None:
    try:
        said = subprocess.check_output(
            [program, "-I", "-c", _DESCRIBE], stderr=subprocess.DEVNULL, text=True, timeout=60
        )
        version, executable, *folders = said.splitlines()
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    for folder in folders:
        if (library := Path(folder, f"libpython{version}.so.1.0")).is_file():
            return Interpreter(version, Path(executable), library)
    return Python(version, Path(executable))
