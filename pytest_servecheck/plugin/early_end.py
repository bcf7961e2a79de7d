"""A run that ends before it has begun must not leave an earlier report to pass for its own.

pytest may have refused the command line, and we the settings, so both are read leniently here.
"""

from __future__ import annotations

import argparse
import os
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

# Set once the run has seen to the report folder itself.
HAS_BEGUN = pytest.StashKey[bool]()
LISTING_OPTIONS = (
    *("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test"),
    *("markers", "cacheshow", "help", "version"),
)


def set_earlier_report_aside(config: pytest.Config) -> None:
    parsed = getattr(config, "known_args_namespace", None)
    only_lists = any(getattr(parsed, name, False) for name in LISTING_OPTIONS)
    if HAS_BEGUN in config.stash or hasattr(config, "workerinput") or only_lists:
        return
    typed = [str(word) for word in config.invocation_params.args]
    words = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *typed]
    # Options from `addopts` are only defaults for the runs that have the flag.
    if "--servecheck" in words or any(word.startswith("--servecheck") for word in typed):
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for key in ("report", "baseline"):
            parser.add_argument(f"--servecheck-{key}", dest=key, nargs="?")
        _set_aside(vars(parser.parse_known_args(words)[0]), config.invocation_params.dir)


def _set_aside(given: dict[str, str | None], here: Path) -> None:
    from pytest_servecheck.core.errors import BadInput
    from pytest_servecheck.core.settings import unchecked_settings
    from pytest_servecheck.report.folder import prepare_folder, refuse_to_overwrite
    from pytest_servecheck.report.reading import read_report, report_file, split_reference

    stored, home = unchecked_settings(here)
    (report, report_origin), (baseline, baseline_origin) = (
        (stored.get(key), home) if given[key] is None else (given[key], here)
        for key in ("report", "baseline")
    )
    if not isinstance(report, str):
        return
    # The run has its error already.
    with suppress(BadInput, OSError, RuntimeError):
        folder = report_origin / Path(report).expanduser()
        if baseline and isinstance(baseline, str):
            path = split_reference(baseline, baseline_origin)[0]
            if path.exists():
                refuse_to_overwrite([report_file(path)], folder)
        # The folder may be the very mistake, so one without a report of ours is left alone.
        read_report(folder)
        prepare_folder(folder)
