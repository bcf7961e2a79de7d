"""Triton as a local process: the program, its backends, and the Python that its models get."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.imports import SETUPTOOLS
from pytest_servecheck.core.launch import LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.plain_paths import plain_path
from pytest_servecheck.core.requirements import package_of
from pytest_servecheck.core.target import Target
from pytest_servecheck.environments.installer import python_environment
from pytest_servecheck.environments.interpreters import Python, find_interpreter
from pytest_servecheck.servers.triton.arguments import further_models
from pytest_servecheck.servers.triton.frameworks import (
    FRAMEWORKS,
    frameworks_needed,
    frameworks_preloaded,
    requirements_for,
)
from pytest_servecheck.servers.triton.hosted import FIRST_HOST, install_backends
from pytest_servecheck.servers.triton.releases import Release
from pytest_servecheck.servers.triton.targets import release_of
from pytest_servecheck.servers.triton.wheels import WHEELS, install_server


def installed_program(binary: Path, site: Site) -> LaunchSpec:
    """The user's own tritonserver, with the backends beside it."""
    backends = binary.resolve().parent.parent / "backends"
    seen_as = plain_path(backends, site.scratch / "installed-backends")
    flags = (f"--backend-directory={seen_as}",) if backends.is_dir() else ()
    # The stub takes the first python3 on PATH, which must not be pytest's virtual environment.
    own = Path(sys.prefix, "bin") if sys.prefix != sys.base_prefix else None
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    path = os.pathsep.join(folder for folder in folders if Path(folder) != own)
    # bash starts the stub. As the first shell under sshd, it would take another PATH from .bashrc.
    return LaunchSpec((str(binary),), {"PATH": path, "SHLVL": "1"}, flags)


def local_python(target: Target, options: StartOptions, progress: Progress) -> Path:
    release = release_of(target, {})
    assert release
    python = find_interpreter(WHEELS[release.version].pythons, target.settings.python)
    return _environment(target, python, options, progress)[0] / "bin/python"


def _environment(
    target: Target, python: Python, options: StartOptions, progress: Progress
) -> tuple[Path, tuple[str, ...]]:
    """The models' environment, and the frameworks in it."""
    settings = target.settings
    preloads = (*settings.preload, *options.preload)
    wanted = {*options.frameworks, *frameworks_preloaded(preloads, target.origin)}
    further, _ = further_models(settings.arguments)
    if options.release_defaults:
        wanted.update(frameworks_needed(further.values()))
    frameworks = tuple(name for name in FRAMEWORKS if name in wanted)
    requirements = requirements_for(frameworks, settings.requirements, python.version)
    if settings.requirements and "setuptools" not in map(package_of, settings.requirements):
        # NVIDIA's image has it, and many packages import it without saying so.
        requirements.append(SETUPTOOLS)
    return python_environment(python, [*requirements, *options.packages], progress), frameworks


def wheel_program(
    target: Target, release: Release, site: Site, options: StartOptions, progress: Progress
) -> LaunchSpec:
    wheel, settings = WHEELS[release.version], target.settings
    python = find_interpreter(wheel.pythons, settings.python)
    server = install_server(wheel, python.version, progress)
    preloads = (*settings.preload, *options.preload)
    installed, frameworks = _environment(target, python, options, progress)
    environment = plain_path(installed, site.scratch / "python")
    inside = f"lib/python{python.version}/site-packages"
    packages = environment / inside
    # Only libpython goes on the library path: its neighbours could shadow the system's libraries.
    libraries = [site.scratch / "lib"]
    libraries[0].mkdir()
    (libraries[0] / python.libpython.name).symlink_to(python.libpython)
    if preloads:
        # A preloaded op library needs its framework's, whose place in the cache no user knows.
        libraries += [
            packages / folder for name in frameworks for folder in FRAMEWORKS[name].library_folders
        ]
    program = installed_program(server / "bin/tritonserver", site)
    env = {
        **program.env,
        # The stub ignores PYTHONPATH and PYTHONHOME.
        "PATH": os.pathsep.join([str(environment / "bin"), program.env["PATH"]]),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        # Every model's stub would compile NumPy anew.
        "PYTHONDONTWRITEBYTECODE": "",
    }
    program = replace(program, env=env, build=wheel.requirement, unasked=options.packages)
    arguments = (*settings.arguments, *options.arguments)
    if release < FIRST_HOST or any(each.startswith("--backend-directory") for each in arguments):
        return program
    backends = site.scratch / "backends"
    install_backends(backends, server / "backends/python", frameworks, arguments)
    flags = (f"--backend-directory={backends}",)
    return replace(program, added_flags=flags, hosted=frameworks, packages=installed / inside)
