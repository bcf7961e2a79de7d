"""Follow the descendants of a process, many times a second."""

from __future__ import annotations

from contextlib import suppress

import psutil

# A number may pass to another process between two looks, which only a full look shows.
_LOOKS_PER_FULL_ONE = 300


class DescendantTracker:
    """psutil's own list reads every process of the machine. This reads only the new ones.

    Make it before the first descendant starts.
    """

    def __init__(self) -> None:
        self._seen = set(psutil.pids())
        self._members: dict[int, psutil.Process] = {}
        self._looks = 0

    def below(self, root: int) -> list[psutil.Process]:
        self._looks += 1
        if self._looks % _LOOKS_PER_FULL_ONE == 0:
            self._seen, self._members = set(), {}
        alive, parents = set(psutil.pids()), {}
        for pid in alive - self._seen:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                parents[process] = process.ppid()
        self._seen = alive
        members = {pid: each for pid, each in self._members.items() if pid in alive}
        while born := [each for each, parent in parents.items() if parent in {root, *members}]:
            for each in born:
                members[each.pid] = each
                del parents[each]
        self._members = members
        return list(members.values())
