"""The `servecheck` command. Exit 0 is clean, 1 is a finding, 2 is bad usage or a failed set-up."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.cli import bisect, clean, compare, explain, init, inspect, report, rules, zoo
from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.text import printable

# Each has `register(commands)`, and imports what is heavy only when it runs.
_COMMANDS = (init, inspect, explain, compare, bisect, report, rules, zoo, clean)


class _ShowVersion(argparse.Action):
    """argparse's own action needs the text at once, and finding it would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"servecheck {version('pytest-servecheck')}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in ("compare", "report"):
        _clear_earlier_report(arguments[1:])
    parser = argparse.ArgumentParser(
        prog="servecheck", description="Tools beside `pytest --servecheck`."
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.register(commands)
    options = parser.parse_args(arguments)
    _hide_secrets_of_settings()
    try:
        code = int(options.run(options))
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        # Its reader, such as `head`, has enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except ServecheckError as error:
        print(f"servecheck: {printable(str(error))}", file=sys.stderr)
        return 2


def _hide_secrets_of_settings() -> None:
    """Also for a command that uses no settings. One that does tells of their faults itself."""
    from pytest_servecheck.core.toml import unchecked_settings

    with suppress(OSError, ServecheckError):
        if unchecked_settings(Path.cwd())[0]:
            from pytest_servecheck.core.settings import find_settings

            find_settings(Path.cwd())


def _clear_earlier_report(arguments: Sequence[str]) -> None:
    """First, so that a command that is refused leaves no earlier verdict to be published."""
    from pytest_servecheck.report.ownership import clear_earlier_report, places_of

    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--out", type=Path)
    # If something here is amiss, the command itself says so.
    with suppress(argparse.ArgumentError, OSError, RuntimeError):
        given, others = parser.parse_known_args(arguments)
        if given.out and not given.help:
            read = [place for word in others for place in places_of(word, Path())]
            clear_earlier_report(given.out, read)
