"""Install packages with uv."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from pytest_servecheck.core.errors import SetupError, meaning_of
from pytest_servecheck.core.launch import Progress
from pytest_servecheck.core.masking import mask
from pytest_servecheck.core.requirements import CONSTRAINT, requirement_lines
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.environments.cache import MOVE_THE_CACHE, cache_root, cached
from pytest_servecheck.environments.index import uv_index_settings
from pytest_servecheck.environments.interpreters import Python
from pytest_servecheck.environments.uv_project import PROJECT_VARIABLES, stand_in_project

_TIMEOUT_S = 1800
_UV_FLAGS = ("--quiet", "--color=never", "--no-python-downloads")
_CHECK_THE_INDEX = (
    "Check the network, and PIP_INDEX_URL or pip.conf. Offline, point PIP_FIND_LINKS at a folder "
    "of wheels and set PIP_NO_INDEX=1."
)
# What uv says, in lower case, and what that means. The first match counts.
_FAULTS = (
    (("no space left", "quota exceeded"), "the cache's disk is full", MOVE_THE_CACHE),
    (("read-only file", "permission denied"), "the cache cannot be written", MOVE_THE_CACHE),
    (
        ("hash mismatch",),
        "the file is not the one that its maker published",
        "Check what your package index or mirror serves under that name.",
    ),
    (
        ("401 unauthorized", "403 forbidden"),
        "the package index turned the request away",
        "Check the credentials in PIP_INDEX_URL, pip.conf or ~/.netrc.",
    ),
    (
        ("failed to fetch", "failed to download", "request failed", "network was", "index lookups"),
        "no package index could be reached",
        _CHECK_THE_INDEX,
    ),
    (
        ("no solution found",),
        "the package index has no versions that fit",
        "Check the 'requirements' setting, and that your index or mirror has these packages.",
    ),
)


def unpack_wheel(requirement: str, sha256: str, platform: str, folder: Path) -> None:
    """Unpack one wheel without its dependencies, if it has this hash."""
    _install(
        requirement,
        [
            *("--requirement=-", "--require-hashes", "--no-deps", f"--target={folder}"),
            *(
                f"--python={sys.executable}",
                "--python-version=3.10",
                f"--python-platform={platform}",
            ),
            # Files are changed afterwards, which must not reach uv's cache through a link.
            "--link-mode=copy",
        ],
        f"{requirement} --hash=sha256:{sha256}",
    )


def library_folder(requirement: str, progress: Progress) -> Path:
    """A cached folder that holds a library and its dependencies, for the Python that runs us."""

    def build(folder: Path) -> None:
        progress(f"installing {requirement} (once)")
        options = [f"--target={folder}", f"--python={sys.executable}"]
        _install(requirement, ["--requirement=-", *options], requirement)

    name = f"{requirement.replace('==', '-')}-{sys.implementation.cache_tag}"
    return cached(name, build, progress)


def python_environment(
    python: Python, requirements: Sequence[str], progress: Progress, pins: Sequence[str] = ()
) -> Path:
    """A cached virtual environment that holds `requirements`.

    `pins` are installed first, and each stays unless a requirement needs another version.
    """
    wanted = sorted(set(requirements))
    identity = [str(python.executable), sorted(map(with_content, wanted)), *pins]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    def build(folder: Path) -> None:
        names = ", ".join(wanted)
        progress(f"installing {mask(names)} for Python {python.version} (once)")
        create = [
            "venv",
            "--no-project",
            "--relocatable",
            f"--python={python.executable}",
            str(folder),
        ]
        _uv("a Python environment", create, {})
        arguments = ["--requirement=-", f"--python={folder / 'bin/python'}"]
        for step in filter(None, (pins, wanted)):
            _install(names, arguments, "\n".join(step))

    return cached(f"python{python.version}-{digest}", build, progress)


def with_content(requirement: str) -> str:
    """A wheel that is built anew under the same name is another requirement."""
    place = requirement.removeprefix(CONSTRAINT)
    if not place.startswith("file://"):
        return requirement
    file = Path(unquote(urlsplit(place).path))
    try:
        content = file.read_bytes()
        if place != requirement:
            # A file of constraints may name further ones.
            with suppress(ValueError, RecursionError):
                lines = requirement_lines(f"-r {file.name}", file.parent)
                content += repr([with_content(e) for e in lines]).encode()
        return f"{requirement.removesuffix(place)}{file.name} {hashlib.sha256(content).hexdigest()}"
    except OSError as error:
        cause = f"The requirement {file} cannot be read: {error.strerror}."
        raise SetupError(
            cause, "Name a wheel or a file of requirements in the 'requirements' setting."
        ) from None


def _install(what: str, arguments: Sequence[str], requirements: str) -> None:
    index_arguments, variables = uv_index_settings(os.environ)
    _uv(what, ["pip", "install", *index_arguments, *arguments], variables, requirements)


def _uv(what: str, arguments: Sequence[str], variables: dict[str, str], stdin: str = "") -> None:
    env = {"UV_CACHE_DIR": str(cache_root() / "uv"), **os.environ, **variables}
    env = {name: value for name, value in env.items() if name not in PROJECT_VARIABLES}
    failed = f"Installing {mask(what)} failed"
    try:
        with stand_in_project(Path.cwd()) as project:
            done = subprocess.run(
                [find_uv_bin(), *_UV_FLAGS, f"--project={project}", *arguments],
                input=stdin,
                env=env,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
            )
    except subprocess.TimeoutExpired:
        raise SetupError(f"{failed}: it took over {_TIMEOUT_S} s.", _CHECK_THE_INDEX) from None
    if done.returncode == 0:
        return
    said, evidence = " ".join(done.stderr.split()), last_lines(done.stderr, 8)
    if meaning := meaning_of(said, _FAULTS):
        cause, fix = meaning
        raise SetupError(f"{failed}: {cause}.", fix, evidence)
    raise SetupError(f"{failed}.", evidence=evidence)
