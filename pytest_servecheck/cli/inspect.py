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
    from pytest_servecheck.diagnosis.packaged import is_packaged
    from pytest_servecheck.diagnosis.setup import read_target

    release, setup = read_target(options.target, Path.cwd())
    scope = "Files were read, not run"
    if release and setup.stock_image:
        scope += f", against the image of Triton {release}."
    elif "scikit-learn" in setup.stack:
        scope += f", against scikit-learn {setup.stack['scikit-learn']}."
    elif options.target:
        scope += "; which backends and packages this target has is not known."
    elif is_packaged(options.path, setup):
        scope += ". Add --target=mlserver+local:1.7 to check them against its packages."
    else:
        scope += ". Add --target=triton:YY.MM to check them against a release."
    return show(inspect_path(options.path, release, setup), as_json=options.json, scope=scope)
