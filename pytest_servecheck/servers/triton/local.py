"""Triton as a local process: the program, its backends, and the Python that its models get."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from pytest_servecheck.core.launch import LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.target import Target
from pytest_servecheck.environments.installer import python_environment
from pytest_servecheck.environments.interpreters import find_interpreter
from pytest_servecheck.servers.triton.releases import Release
from pytest_servecheck.servers.triton.wheels import WHEELS, install_server

# Before 24.11 the stub gives empty or corrupt tensors under NumPy 2.
_NUMPY = "numpy<2"


def installed_program(binary: Path) -> LaunchSpec:
    """The user's own tritonserver, with the backends beside it."""
    backends = binary.resolve().parent.parent / "backends"
    flags = (f"--backend-directory={backends}",) if backends.is_dir() else ()
    # The stub takes the first python3 on PATH, which must not be pytest's virtual environment.
    own = Path(sys.prefix, "bin") if sys.prefix != sys.base_prefix else None
    path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own)
    return LaunchSpec((str(binary),), {"PATH": path}, flags)


def wheel_program(
    target: Target, release: Release, site: Site, options: StartOptions, progress: Progress
) -> LaunchSpec:
    wheel = WHEELS[release.version]
    python = find_interpreter(wheel.pythons, target.settings.python)
    server = install_server(wheel, python.version, progress)
    requirements = target.settings.requirements
    pinned = () if any(map(_is_numpy, requirements)) else (_NUMPY,)
    environment = python_environment(python, [*pinned, *requirements], progress)
    # Only libpython goes on the library path: its neighbours could shadow the system's libraries.
    libraries = site.scratch / "lib"
    libraries.mkdir()
    (libraries / python.libpython.name).symlink_to(python.libpython)
    program = installed_program(server / "bin/tritonserver")
    env = {
        # The stub ignores PYTHONPATH and PYTHONHOME.
        "PATH": os.pathsep.join([str(environment / "bin"), program.env["PATH"]]),
        "LD_LIBRARY_PATH": str(libraries),
        # Every model's stub would compile NumPy anew.
        "PYTHONDONTWRITEBYTECODE": "",
    }
    return replace(program, env=env, build=wheel.requirement)


def _is_numpy(requirement: str) -> bool:
    try:
        return Requirement(requirement).name.lower() == "numpy"
    except InvalidRequirement:
        return False
