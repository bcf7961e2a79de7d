"""Whose memory on a GPU is counted. NVIDIA's library is played here, since it needs a driver."""

from types import SimpleNamespace

import pynvml
import pytest

from pytest_servecheck.launchers import gpu_memory
from pytest_servecheck.launchers.gpu_memory import gpu_memory_held

USERS = {"GPU-a": {11: 100, 99: 5000}, "GPU-b": {12: 30}}


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    def by_uuid(uuid):
        if uuid not in USERS:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return USERS[uuid]

    played = {
        "nvmlDeviceGetHandleByUUID": by_uuid,
        "nvmlDeviceGetHandleByIndex": lambda index: list(USERS.values())[index],
        "nvmlDeviceGetMemoryInfo": lambda gpu: SimpleNamespace(used=sum(gpu.values())),
        "nvmlDeviceGetComputeRunningProcesses": lambda gpu: [
            SimpleNamespace(pid=pid, usedGpuMemory=size) for pid, size in gpu.items()
        ],
    }
    monkeypatch.setattr(gpu_memory, "_has_library", lambda: True)
    for name, function in played.items():
        monkeypatch.setattr(pynvml, name, function)


@pytest.mark.parametrize(
    ("gpus", "pids", "held"),
    [
        (["GPU-a", "1"], {11, 12}, 130),
        (["GPU-a"], {7}, 5100),
        (["GPU-elsewhere"], {11}, None),
        ([], {11}, None),
    ],
)
def test_the_servers_own_share_or_else_all(gpus, pids, held):
    assert gpu_memory_held(gpus, lambda: pids) == held
