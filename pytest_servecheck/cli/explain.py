"""`servecheck explain`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from pytest_servecheck.cli.findings import add_options, show
from pytest_servecheck.core.errors import BadInput


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "turn a server's log or a client's error into cause, evidence and fix"
    parser = commands.add_parser("explain", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument("log", metavar="LOG", help="a file, or - for standard input")
    parser.add_argument("--models", metavar="DIR", type=Path, help="the repository, or one model")
    parser.add_argument("--request", metavar="FILE", type=Path, help="the request's JSON body")
    add_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.diagnosis.explanation import explain_case, read_case
    from pytest_servecheck.diagnosis.log import read_log
    from pytest_servecheck.diagnosis.setup import age_notices, read_target

    setup = read_target(options.target, Path.cwd())
    from_input = options.log == "-"
    try:
        source = sys.stdin.buffer if from_input else Path(options.log).open("rb")  # noqa: SIM115
    except OSError as error:
        raise BadInput(
            f"{options.log} cannot be opened: {error.strerror}.",
            "Name a log file, or give - and send the text to standard input.",
        ) from None
    with source:
        log = read_log(source, "Standard input" if from_input else options.log)
        case = read_case(log, options.models, options.request, setup)
    return show(explain_case(case), as_json=options.json, scope=" ".join(age_notices(case.setup)))
