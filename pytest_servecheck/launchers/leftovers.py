"""Find, measure and remove the processes and shared-memory files that carry a server's name."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import psutil

# Every process that a server starts inherits this variable, even one that leaves the process tree.
OWNER_VARIABLE = "SERVECHECK_SERVER"
SHARED_MEMORY = Path("/dev/shm")
_TRACKER_S = 5


def shared_memory_files(name: str) -> list[Path]:
    return list(SHARED_MEMORY.glob(f"{name}*"))


def memory_held(processes: list[psutil.Process], name: str) -> int:
    """Private resident memory, and shared-memory files.

    A limit on address space would not do: each Python model maps far more than it touches, and a
    load hangs under such a limit.
    """
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    for file in shared_memory_files(name):
        with suppress(OSError):
            total += file.stat().st_blocks * 512
    return total


def largest_server() -> str | None:
    """The name of the one that holds most, of this user's servers from any worker or run."""
    servers = _processes_by_server()
    return max(servers, key=lambda name: memory_held(servers[name], name), default=None)


def _processes_by_server() -> dict[str, list[psutil.Process]]:
    servers: dict[str, list[psutil.Process]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if name := process.environ().get(OWNER_VARIABLE):
                servers.setdefault(name, []).append(process)
    return servers


def remove_shared_memory(name: str) -> None:
    for file in shared_memory_files(name):
        with suppress(OSError):
            file.unlink()


def kill(processes: list[psutil.Process]) -> None:
    """Python's resource trackers go last. Once alone, they unlink the others' semaphores."""
    trackers = [each for each in processes if _is_resource_tracker(each)]
    _kill([each for each in processes if each not in trackers])
    _kill(psutil.wait_procs(trackers, timeout=_TRACKER_S)[1])


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=5)


def _is_resource_tracker(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(".resource_tracker import main" in each for each in process.cmdline())
    return False


def remove_leftovers(name: str) -> None:
    """For when the watchdog itself was killed. `name` is a server's, or the start of a run's."""
    servers = _processes_by_server()
    kill([process for each in servers if each.startswith(name) for process in servers[each]])
    remove_shared_memory(name)
