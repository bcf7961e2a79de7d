"""Use a library that few runs need, from our cache and in a process of its own."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import Progress
from pytest_servecheck.environments.installer import library_folder

# With -I and -S it sees no package but the library's own, whatever versions the user has.
_RUN = (
    "import runpy, sys; sys.path.append(sys.argv[1]); runpy.run_path(sys.argv[2], {}, '__main__')"
)


def run_with_library(
    requirement: str, script: Path, job: object, progress: Progress, timeout_s: float
) -> subprocess.CompletedProcess[str]:
    """The script gets `job` as JSON on its standard input."""
    folder = library_folder(requirement, progress)
    try:
        return subprocess.run(
            [sys.executable, "-I", "-S", "-c", _RUN, str(folder), str(script)],
            input=json.dumps(job),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout_s,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"{requirement} did not finish within {timeout_s:g} s.") from None
