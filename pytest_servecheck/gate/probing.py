"""The releases that a bisection looks at, and a run of the suite on one of them."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.core.errors import BadInput, SetupError
from pytest_servecheck.core.settings import find_settings
from pytest_servecheck.core.target import parse_target
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.report.reading import read_report
from pytest_servecheck.report.records import Report
from pytest_servecheck.servers.base import server_kind

# pytest has then said why, on stderr.
_USAGE_ERROR = 4


def releases_between(good: str, bad: str) -> list[str]:
    """Both ends included."""
    first, last = parse_target(good), parse_target(bad)
    is_release = first.how in ("release", "local") and not (first.binary or last.binary)
    if (first.server, first.how) != (last.server, last.how) or not is_release:
        raise BadInput(
            f"There are no releases between {good} and {bad}.",
            "Name two releases of one server, run the same way: triton:24.01 and triton:24.12.",
        )
    kind = server_kind(first.server)
    for end in (first, last):
        kind.expand(end)
    releases = kind.expand(replace(first, what=f"{first.what}..{last.what}"))
    if len(releases) < 2:
        raise BadInput(f"{good} and {bad} are the same release.")
    return [release.spec for release in releases]


class Prober:
    """Each probe is a pytest run of its own. The first one's report is the others' baseline."""

    def __init__(self, scratch: Path, selection: Sequence[str], options: Sequence[str]) -> None:
        self._scratch = scratch
        self._selection = selection
        self._options = options
        self._reports: list[Path] = []
        # pytest is pointed at these, so that it runs none of the user's own tests.
        (scratch / "empty").mkdir()
        (scratch / "pytest.ini").touch()

    def __call__(self, release: str, rules: Sequence[str]) -> Report:
        folder = self._scratch / str(len(self._reports))
        is_narrowed = rules and not any("-rule=" in each for each in self._selection)
        selection = (
            [f"--servecheck-rule={rule}" for rule in rules] if is_narrowed else self._selection
        )
        command = [
            *(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest"),
            *("-c", str(self._scratch / "pytest.ini"), str(self._scratch / "empty")),
            *("--servecheck", f"--servecheck-target={release}", *selection, *self._options),
            *self._baseline_option(),
            f"--servecheck-report={folder}",
        ]
        self._reports.append(folder)
        env = {**os.environ, "PYTEST_ADDOPTS": ""}
        # Progress, such as that of a pull, comes on stderr and is left to reach the user.
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, errors="replace")
        if not (folder / "report.json").exists():
            said = last_lines(done.stdout, 3) if done.returncode != _USAGE_ERROR else ""
            raise SetupError(f"The run on {release} gave no report.", said)
        return read_report(folder).report

    def _baseline_option(self) -> list[str]:
        """The good release runs in no gate, not even in that of the settings."""
        if self._reports:
            return [f"--servecheck-baseline={self._reports[0]}"]
        return ["--servecheck-baseline="] if find_settings(Path.cwd())[0].names_baseline else []
