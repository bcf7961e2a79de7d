"""A cache whose entries are whole or absent, even when several runs build at once."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import Progress
from pytest_servecheck.core.progress import working_on
from pytest_servecheck.core.waiting import wait_for_lock

CACHE_VARIABLE = "SERVECHECK_CACHE_DIR"
MOVE_THE_CACHE = f"Free space there, or set {CACHE_VARIABLE} to a writable folder with room."


def cache_root() -> Path:
    chosen = os.environ.get(CACHE_VARIABLE)
    return (
        Path(chosen).expanduser().resolve()
        if chosen
        else platformdirs.user_cache_path("servecheck")
    )


def cached(name: str, build: Callable[[Path], None], progress: Progress) -> Path:
    """The entry `name`. If there is none, `build` fills a folder that is then renamed to it."""
    entry = cache_root() / "entries" / name
    # A killed run's installer may still be writing, so each build has a folder of its own.
    partial = entry.with_name(f"{name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        if entry.is_dir():
            return entry
        entry.parent.mkdir(parents=True, exist_ok=True)
        with wait_for_lock(
            entry.with_name(f"{name}.lock"), f"another run to build {name}", progress
        ):
            if not entry.is_dir():
                for abandoned in entry.parent.glob(f"{name}.*.partial"):
                    shutil.rmtree(abandoned, ignore_errors=True)
                try:
                    with working_on("installing") as work:
                        work.detail = _growth_of_disk(entry.parent)
                        build(partial)
                    partial.rename(entry)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        cause = f"The cache at {cache_root()} cannot be written: {error.strerror or error}."
        raise SetupError(cause, MOVE_THE_CACHE) from None
    return entry


def _growth_of_disk(folder: Path) -> Callable[[], str]:
    """Installers tell no total, and to walk their files for each line would slow them."""
    before = shutil.disk_usage(folder).used
    return lambda: f"about {max(shutil.disk_usage(folder).used - before, 0) / 1e6:,.0f} MB written"


def writable_folder(name: str) -> Path | None:
    """A place in the cache for what is merely slow to make again. None if it is read-only."""
    folder = cache_root() / "entries" / name
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def empty_cache() -> None:
    """Remove what we put there. The folder may be one that the user keeps other things in."""
    for part in ("entries", "uv"):
        if (cache_root() / part).exists():
            shutil.rmtree(cache_root() / part)
