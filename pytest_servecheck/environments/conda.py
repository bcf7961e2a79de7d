"""Programs from conda-forge, with no conda on the machine."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import Progress
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.environments.cache import cache_root, cached
from pytest_servecheck.environments.side_library import run_with_library

# It takes 86 MB, so only those who name such a target get it.
_RATTLER = "py-rattler==0.30.0"
_SCRIPT = Path(__file__).with_name("conda_script.py")
_TIMEOUT_S = 1800
_CHECK_THE_CHANNEL = (
    "Check the network and the cache's disk. For a mirror of conda-forge, set CONDA_CHANNEL_ALIAS "
    "or pixi's `mirrors`."
)


def conda_versions(package: str, progress: Progress) -> list[str]:
    """Those that have a build for this machine's CPU, oldest first."""
    versions: list[str] = _ask(f"Listing the releases of {package}", progress, package=package)
    return versions


def conda_environment(package: str, version: str, progress: Progress) -> Path:
    """A cached folder that holds the package's build for the CPU, and all that it needs."""
    name = f"conda-{package}-{version}"

    def build(folder: Path) -> None:
        progress(f"installing {package} {version} from conda-forge (once)")
        places = {"prefix": str(folder), "final": str(folder.with_name(name))}
        deed = f"Installing {package} {version}"
        versions = _ask(deed, progress, package=package, version=version, **places)
        if version not in versions:
            raise SetupError(
                f"conda-forge has no build of {package} {version} for this machine's CPU.",
                f"Choose from {', '.join(versions) or 'none'}, or use an image or a path.",
            )

    return cached(name, build, progress)


def _ask(deed: str, progress: Progress, **job: str) -> Any:
    job["cache"] = str(cache_root() / "entries" / "conda-downloads")
    done = run_with_library(_RATTLER, _SCRIPT, job, progress, _TIMEOUT_S)
    if done.returncode:
        cause = f"{deed} from conda-forge failed."
        raise SetupError(cause, _CHECK_THE_CHANNEL, last_lines(done.stderr, 4))
    return json.loads(done.stdout)
