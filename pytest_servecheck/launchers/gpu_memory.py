"""The GPU memory that a server holds, from NVIDIA's management library."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache

import pynvml


def gpu_memory_held(gpus: Sequence[str], pids: Callable[[], Collection[int]]) -> int | None:
    """That of the processes `pids` on these GPUs. None where the library cannot tell.

    The driver knows processes by the host's ids. Where it lists none of ours, as when we are in a
    container, this is all that the GPUs hold.
    """
    if not (gpus and _has_library()):
        return None
    try:
        handles = [
            pynvml.nvmlDeviceGetHandleByIndex(int(each))
            if each.isdigit()
            else pynvml.nvmlDeviceGetHandleByUUID(each)
            for each in gpus
        ]
        users = [p for each in handles for p in pynvml.nvmlDeviceGetComputeRunningProcesses(each)]
        ours = pids()
        held = [each.usedGpuMemory for each in users if each.pid in ours and each.usedGpuMemory]
        return int(sum(held or (pynvml.nvmlDeviceGetMemoryInfo(each).used for each in handles)))
    except pynvml.NVMLError:
        return None


@cache
def _has_library() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True
