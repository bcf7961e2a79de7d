"""`servecheck inspect`."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_servecheck.cli.findings import add_options, show


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "find faults in model files, with no server and no framework"
    parser = commands.add_parser("inspect", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument(
        "path", metavar="DIR", type=Path, help="a model repository, one model, or one model file"
    )
    add_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.diagnosis.inspection import inspect_path
    from pytest_servecheck.diagnosis.inspector import path_owner
    from pytest_servecheck.diagnosis.setup import age_notices, read_target

    setup = read_target(options.target, Path.cwd())
    inspector = path_owner(options.path, setup)
    scope = "Files were read, not run"
    if known := inspector.checked_against(setup):
        scope += f", against {known}."
    elif options.target:
        scope += "; which backends and packages this target has is not known."
    else:
        scope += f". {inspector.target_hint}"
    scope = " ".join([scope, *age_notices(setup)])
    return show(inspect_path(options.path, setup), as_json=options.json, scope=scope)
