"""Find the folders that a server makes outside its TMPDIR, under names that name no owner.

Another server may be using its own, even an empty one. But a server must remember the path of its
folder, so a new folder is this server's if its memory holds that path.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_LINK_PREFIX = "leaked-"
# Private memory that no file backs: its range, and how many KiB of it are resident.
_ANONYMOUS = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) rw-p \S+ 00:00 0 .*\n(?:.*\n)*?Rss: +(\d+)", re.MULTILINE
)
# A heap is mostly in use. A thread's stack, or a pool that is only reserved, is not.
_LEAST_RESIDENT_SHARE = 1 / 32
_CHUNK, _OVERLAP = 2**22, 2**8
# The server may be moving the path from its stack to its heap during the first.
_LOOKS = 2
# A second change within this time may leave a folder's time as it was.
_CLOCK_STEP_S = 1


class LeakedFolderTracker:
    """Make it before the server starts. Each find is noted as a link in `scratch`."""

    def __init__(self, patterns: Sequence[str], scratch: Path) -> None:
        self._patterns, self._scratch = patterns, scratch
        self._parents = {Path(each).parent for each in patterns}
        # The last listing, and the times of change that it holds for.
        self._listed: tuple[list[float], list[str]] = ([], [])
        self._looks = dict.fromkeys(self._present(), _LOOKS)
        # The server's memory was closed to us, so only the server can tell its own.
        self.are_unknown = False

    def look(self, server: int) -> None:
        new = [path for path in self._present() if self._looks.get(path, 0) < _LOOKS]
        if not new:
            return
        try:
            held = _held_by(server, new)
        except OSError:
            self.are_unknown, held = True, set()
        for path in new:
            self._looks[path] = _LOOKS if path in held else self._looks.get(path, 0) + 1
        for path in held:
            with suppress(OSError):
                (self._scratch / f"{_LINK_PREFIX}{Path(path).name}").symlink_to(path)

    def _present(self) -> list[str]:
        """Listing a crowded /tmp ten times a second would cost more than all else here."""
        changed = [each.stat().st_mtime for each in self._parents if each.exists()]
        if changed != self._listed[0]:
            is_settled = time.time() - max(changed, default=0) > _CLOCK_STEP_S
            # Path.glob raises when a folder vanishes under it, in some versions of Python.
            found = [path for each in self._patterns for path in glob.glob(each)]  # noqa: PTH207
            self._listed = changed * is_settled, found
        return self._listed[1]


def remove_leaked_folders(scratch: Path) -> None:
    """Of a server that is gone."""
    for link in scratch.glob(f"{_LINK_PREFIX}*"):
        with suppress(OSError):
            shutil.rmtree(link.readlink(), ignore_errors=True)
            link.unlink()


def _held_by(process: int, paths: Sequence[str]) -> set[str]:
    held: set[str] = set()
    for chunk in _heaps_of(process):
        held |= {path for path in paths if os.fsencode(path) + b"\0" in chunk}
        if len(held) == len(paths):
            break
    return held


def _heaps_of(process: int) -> Iterator[bytes]:
    regions = Path(f"/proc/{process}/smaps").read_text(errors="replace")
    with Path(f"/proc/{process}/mem").open("rb", buffering=0) as memory:
        for first, last, resident in _ANONYMOUS.findall(regions):
            start, end = int(first, 16), int(last, 16)
            if int(resident) * 1024 >= (end - start) * _LEAST_RESIDENT_SHARE:
                for at in range(start, end, _CHUNK):
                    # The server runs on, and may have given the region back.
                    with suppress(OSError):
                        yield os.pread(memory.fileno(), min(_CHUNK + _OVERLAP, end - at), at)
