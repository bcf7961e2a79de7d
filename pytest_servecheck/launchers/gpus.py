"""NVIDIA GPUs as nvidia-smi lists them."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

QUERY = ("nvidia-smi", "--query-gpu=index,uuid,name,driver_version", "--format=csv,noheader")


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    name: str
    driver: str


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


def gpu_for_worker(ids: Sequence[str], worker: int) -> str | None:
    return ids[worker % len(ids)] if ids else None


def describe_gpu(gpus: Sequence[Gpu], chosen: str | None) -> dict[str, str]:
    matching = [gpu for gpu in gpus if chosen in (gpu.index, gpu.uuid)] or gpus
    names = sorted({gpu.name for gpu in matching})
    return {"gpu": " or ".join(names), "driver": matching[0].driver} if matching else {}
