"""Ask a daemon for GPUs, in the way that its maker documents."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.errors import APIError
from docker.types import DeviceRequest

from pytest_servecheck.core.errors import meaning_of
from pytest_servecheck.core.settings import TargetSettings
from pytest_servecheck.launchers.base import GpuRefused
from pytest_servecheck.launchers.container.container import Container
from pytest_servecheck.launchers.container.daemon import Daemon, reason_of
from pytest_servecheck.launchers.container.images import Image
from pytest_servecheck.launchers.gpus import QUERY, Gpu, host_gpus, parse_gpus, usable_host_gpus

_VISIBLE = "NVIDIA_VISIBLE_DEVICES"
_PROBE_TIMEOUT_S = 60
_PROBE = {"entrypoint": [QUERY[0]], "command": list(QUERY[1:]), "mem_limit": 2**29}
# What a daemon says, in lower case, and what that means. The first match counts.
_REFUSALS = (
    (
        ("could not select device driver", "failed to discover gpu vendor"),
        "The container daemon has no GPU runtime.",
        "On a GPU host, install the NVIDIA Container Toolkit and restart the daemon.",
    ),
    (
        ("unresolvable cdi",),
        "The container daemon knows no such GPU.",
        "List the GPUs for it: nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
    ),
    (
        ("unsatisfied condition",),
        "The host's NVIDIA driver is too old for this image.",
        "Upgrade the driver, or use an earlier release.",
    ),
    (
        ("unknown device",),
        "The host has no GPU with that id.",
        "Check the 'gpus' setting against `nvidia-smi -L`.",
    ),
    (
        ("nvidia-container", "nvml", "libnvidia-ml"),
        "The GPU runtime cannot use the host's NVIDIA driver.",
        "Check that nvidia-smi works on the host.",
    ),
)


@dataclass(frozen=True)
class GpuOptions:
    requests: Sequence[DeviceRequest] = ()
    env: Mapping[str, str] = field(default_factory=dict)


# NVIDIA's images ask for every GPU, and get them where NVIDIA's runtime is the default.
NO_GPUS = GpuOptions(env={_VISIBLE: "void"})


def asking_for(daemon: Daemon, ids: Sequence[str]) -> GpuOptions:
    """For these GPUs, or with no ids for all: Docker's `--gpus`, or Podman's CDI `--device`."""
    if _ignores_requests(daemon):
        # NVIDIA's OCI hook reads this, where it is installed.
        return GpuOptions(env={_VISIBLE: ",".join(ids) or "all"})
    if daemon.is_podman:
        names = [f"nvidia.com/gpu={each}" for each in ids or ["all"]]
        return GpuOptions([DeviceRequest(driver="cdi", device_ids=names)])
    count = 0 if ids else -1
    return GpuOptions([DeviceRequest(count=count, device_ids=list(ids), capabilities=[["gpu"]])])


def _ignores_requests(daemon: Daemon) -> bool:
    """Nor does such a Podman take a CDI name among `Devices`, to which it appends two colons.

    Source: containers/podman:pkg/api/handlers/compat/containers_create.go, v5.3.2 and v5.4.0.
    """
    if not daemon.is_podman:
        return False
    return tuple(map(int, re.findall(r"\d+", daemon.version["Version"])[:2])) < (5, 4)


def granted_gpus(daemon: Daemon, settings: TargetSettings) -> Sequence[str]:
    """The ids that the user or a scheduler chose. Empty if any GPU will do."""
    if settings.gpus or not daemon.shares_our_files or "CUDA_VISIBLE_DEVICES" not in os.environ:
        return settings.gpus
    if granted := usable_host_gpus():
        return granted
    raise GpuRefused("CUDA_VISIBLE_DEVICES names no GPU of this machine.", "Unset it.")


def refuse_without_hardware(daemon: Daemon) -> None:
    """Only a container can tell for sure, but a pull of 10 GB is too dear a way to learn it."""
    is_this_machine = daemon.shares_our_files and sys.platform == "linux"
    if is_this_machine and not (host_gpus() or any(Path("/dev").glob("nvidia*"))):
        raise GpuRefused("This machine has no NVIDIA GPU, or no driver for one.", "Use a GPU host.")


def gpu_refusal(error: APIError) -> GpuRefused | None:
    said = reason_of(error)
    meaning = meaning_of(said, _REFUSALS)
    return GpuRefused(*meaning, said) if meaning else None


def list_gpus(daemon: Daemon, image: Image, ids: Sequence[str], **identity: Any) -> list[Gpu]:
    """What nvidia-smi shows in a container. Empty where it is missing, as on Jetson."""
    listed = _probe(daemon, image, asking_for(daemon, ids), identity)
    if not listed and _ignores_requests(daemon):
        raise GpuRefused(
            f"Podman {daemon.version['Version']} ignores a request for GPUs that comes through "
            "its socket. It reads one from 5.4.0 on.",
            "Upgrade Podman, or run servecheck inside the image with a +local target.",
        )
    return listed


def _probe(daemon: Daemon, image: Image, gpus: GpuOptions, identity: dict[str, Any]) -> list[Gpu]:
    options = {**_PROBE, **identity, "device_requests": list(gpus.requests), "env": dict(gpus.env)}
    with daemon.asking_to("list its GPUs"):
        try:
            with Container(daemon, image.id, "none", **options) as probe:
                probe.get_wrapped_container().wait(timeout=_PROBE_TIMEOUT_S)
                return parse_gpus(probe.get_logs()[0].decode(errors="replace"))
        except APIError as error:
            if refusal := gpu_refusal(error):
                raise refusal from None
            # Any other fault will meet the server's own container, and be named there.
            return []
