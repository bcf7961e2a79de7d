"""NVIDIA GPUs as nvidia-smi lists them, and which of them a server gets."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from pytest_servecheck.core.launch import GpuWish
from pytest_servecheck.launchers.base import GpuRefused

QUERY = ("nvidia-smi", "--query-gpu=index,uuid,name,driver_version", "--format=csv,noheader")


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    name: str
    driver: str

    def is_called(self, text: str) -> bool:
        """The start of a UUID will do, as it does for CUDA."""
        return text == self.index or (text.startswith("GPU-") and self.uuid.startswith(text))


def parse_gpus(text: str) -> list[Gpu]:
    rows = [[cell.strip() for cell in line.split(",")] for line in text.splitlines()]
    return [Gpu(*row) for row in rows if len(row) == 4 and row[0].isdigit()]


@cache
def host_gpus() -> list[Gpu]:
    try:
        listed = subprocess.check_output(QUERY, stderr=subprocess.DEVNULL, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return parse_gpus(listed)


def usable_host_gpus() -> list[str]:
    """The ids of this machine's GPUs, or those that a scheduler granted this job."""
    granted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if granted is None or not host_gpus():
        return [gpu.uuid for gpu in host_gpus()]
    ids = [each.strip() for each in granted.split(",")]
    return [each for each in ids if each.isdigit() or each.startswith(("GPU-", "MIG-"))]


def named_host_gpus(ids: Sequence[str]) -> list[str]:
    """The UUIDs for the `gpus` setting.

    CUDA numbers GPUs in another order than nvidia-smi, and silently ends its list at a wrong id.
    """
    return [_uuid_of(each) for each in ids] if host_gpus() else list(ids)


def _uuid_of(named: str) -> str:
    if named.startswith("MIG-"):
        return named
    if found := next((gpu for gpu in host_gpus() if gpu.is_called(named)), None):
        return found.uuid
    listed = ", ".join(gpu.index for gpu in host_gpus())
    raise GpuRefused(
        f"The 'gpus' setting names GPU {named}, and this machine has only these: {listed}.",
        "Check the setting against `nvidia-smi -L`.",
    )


def gpus_for_worker(ids: Sequence[str], wish: GpuWish, worker: int) -> list[str]:
    """As many as are wished for, or all that there are. Workers take different ones if they can."""
    if wish.takes_all or wish.count >= len(ids):
        return list(ids)
    first = worker % (len(ids) // wish.count) * wish.count
    return list(ids[first : first + wish.count])


def describe_gpus(gpus: Sequence[Gpu], chosen: Sequence[str]) -> dict[str, str]:
    matching = [gpu for gpu in gpus if any(map(gpu.is_called, chosen))]
    names = (" and " if matching else " or ").join(sorted({gpu.name for gpu in matching or gpus}))
    return {"gpu": names, "driver": gpus[0].driver} if gpus else {}
