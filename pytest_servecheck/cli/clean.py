"""`servecheck clean`."""

from __future__ import annotations

import argparse

from pytest_servecheck.core.errors import SetupError


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "remove the containers, processes, shared memory and logs that dead runs left"
    parser = commands.add_parser("clean", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument(
        "--cache", action="store_true", help="also remove the cached servers and environments"
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.launchers.container.daemon import connect
    from pytest_servecheck.launchers.container.ownership import reap_containers
    from pytest_servecheck.launchers.run_folder import reap_dead_runs

    try:
        daemon = connect()
    except SetupError as error:
        print(f"Containers were not looked for. {error.cause}")
    else:
        print(f"Containers of dead runs removed: {reap_containers(daemon)}")
    print(f"Dead runs cleaned up after: {reap_dead_runs(keep_logs=0)}")
    if options.cache:
        _empty_cache()
    return 0


def _empty_cache() -> None:
    from pytest_servecheck.environments.cache import cache_root, empty_cache
    from pytest_servecheck.launchers.run_folder import runs

    if any(run.is_live() for run in runs()):
        raise SetupError("A run is under way, and may be using the cache.", "Wait until it ends.")
    try:
        empty_cache()
    except OSError as error:
        raise SetupError(f"The cache at {cache_root()} cannot be emptied: {error}.") from None
    print(f"Emptied the cache at {cache_root()}")
