"""How much memory a server may take, where no setting says."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

_OWN_PROCESS = Path("/proc/self")
# The files with the limit and the use, and what starts a count in memory.stat, by file system.
_CGROUP_FILES = {
    "cgroup2": ("memory.max", "memory.current", ""),
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


@dataclass(frozen=True)
class Space:
    """The machine, or a cgroup that we are in."""

    total: int
    # With the page cache, which the kernel gives back.
    free: int

    @property
    def last_reserve(self) -> int:
        """With less than this free, the kernel is about to thrash or to kill."""
        return min(self.total // 40, 2**29)


def default_cap(total: int) -> int:
    """All but a tenth, which is left for pytest and the system: at least 0.5 GiB, at most 8."""
    return max(total - min(max(total // 10, 2**29), 2**33), total // 2)


class Machine:
    """The memory of this process and its children."""

    def __init__(self, process: Path = _OWN_PROCESS) -> None:
        physical = psutil.virtual_memory().total
        self._cgroups = [
            each for each in _cgroups(process) if (space := _read(*each)) and space.total < physical
        ]

    def total(self) -> int:
        return min(space.total for space in self._spaces())

    def free(self) -> int:
        return min(space.free for space in self._spaces())

    def is_running_out(self, held: int) -> bool:
        """Whether it is nearly used up, and `held` bytes are enough to matter."""
        return any(space.free < space.last_reserve < held for space in self._spaces())

    def _spaces(self) -> list[Space]:
        physical = psutil.virtual_memory()
        limited = (_read(*each) for each in self._cgroups)
        return [Space(physical.total, physical.available), *filter(None, limited)]


def _cgroups(process: Path) -> Iterator[tuple[Path, str]]:
    """Our cgroup and those above it, as far as they are mounted, each with its file system."""
    with suppress(OSError):
        memberships = (process / "cgroup").read_text(errors="replace").splitlines()
        paths = {
            "cgroup" if controllers else "cgroup2": PurePosixPath(path)
            for _, controllers, path in (line.split(":", 2) for line in memberships)
            if not controllers or "memory" in controllers.split(",")
        }
        for line in (process / "mountinfo").read_text(errors="replace").splitlines():
            fields = line.split(" ")
            root, mounted_at, kind = fields[3], fields[4], fields[fields.index("-", 6) + 1]
            if kind in paths and paths[kind].is_relative_to(root):
                below = paths[kind].relative_to(root)
                yield from ((Path(mounted_at, each), kind) for each in (below, *below.parents))


def _read(folder: Path, kind: str) -> Space | None:
    """None for a cgroup with no limit on memory."""
    limit_file, use_file, prefix = _CGROUP_FILES[kind]
    try:
        limit = int((folder / limit_file).read_text())
    except (OSError, ValueError):
        return None
    try:
        used = int((folder / use_file).read_text())
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        cache = sum(int(counts[f"{prefix}{age}_file"]) for age in ("active", "inactive"))
    except (OSError, ValueError, KeyError):
        # A sandbox such as gVisor shows the limit alone.
        return Space(limit, limit)
    return Space(limit, limit - used + cache)
