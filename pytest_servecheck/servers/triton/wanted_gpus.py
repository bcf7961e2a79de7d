"""How many GPUs a model's config asks for. A server numbers those that it was given from 0."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_servecheck.core.launch import GpuWish
from pytest_servecheck.servers.triton.model_folder import config_of

# TensorRT-LLM's list, in which a semicolon parts the instances.
_DEVICE_IDS = "gpu_device_ids"


def gpus_wanted(folder: Path) -> GpuWish:
    config = config_of(folder)
    if config is None:
        return GpuWish()
    groups = [each for each in config.instance_group if each.kind != each.KIND_CPU]
    named = [number for group in groups for number in group.gpus]
    if _DEVICE_IDS in config.parameters:
        listed = config.parameters[_DEVICE_IDS].string_value
        if re.fullmatch(r"[0-9,; ]*", listed):
            named += map(int, re.findall("[0-9]{1,4}", listed))
    return GpuWish(
        count=max([0, *named]) + 1,
        # Such a model places itself, as vLLM does.
        takes_all=any(group.kind == group.KIND_MODEL for group in groups),
    )
