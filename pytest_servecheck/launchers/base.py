"""What every launcher does."""

from __future__ import annotations

import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ByteSize

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import Endpoint, LaunchSpec, Site
from pytest_servecheck.core.masking import hide
from pytest_servecheck.core.target import Target
from pytest_servecheck.launchers.log_masking import log_closed, log_opened

LOOPBACK = "127.0.0.1"
MAX_LOG_BYTES = 4 * 2**20
# A server whose log passes this size is ended, before it fills the disk.
LOG_FLOOD_BYTES = 64 * 2**20
# Larger files are linked or mounted, so that weights are not copied.
LARGEST_COPY = 2**20
# In a server's scratch folder for as long as it may have a container.
CONTAINER_MARKER = "has-container"


class GpuRefused(SetupError):
    """A GPU was asked for, and there is none to give."""


@dataclass(frozen=True)
class Workspace:
    """One server's share of the run's folder. Both names carry the run's id."""

    name: str
    scratch: Path
    log_file: Path
    # The run's folder, which its workers share.
    run: Path


@dataclass(frozen=True)
class ExitReason:
    """Why a server is gone."""

    cause: str
    fix: str = ""
    out_of_memory: bool = False
    # Another program took a port between our choosing it and the server binding it.
    port_taken: bool = False


@dataclass(frozen=True)
class Process:
    """One of a server's processes. The system may cut a name to 15 characters."""

    name: str
    parent: str
    # It has ended, and its parent has not collected it.
    is_dead: bool


LOG_FLOOD_EXIT = ExitReason(
    f"The server was ended for writing more than {LOG_FLOOD_BYTES // 2**20} MiB of log.",
    "Find what writes so much in the log's last lines, or lower the server's log level.",
)


_FIND_MORE_MEMORY = (
    "Find what takes the memory. If the model needs it, run fewer servers at once, or use a larger "
    "machine."
)
MACHINE_FULL_EXIT = ExitReason(
    "The machine was about to run out of memory, so the largest of its servers was killed.",
    _FIND_MORE_MEMORY,
    out_of_memory=True,
)


class Launcher(ABC):
    """Runs one server, once: `site`, then `start`, and at last `stop`."""

    def __init__(self, target: Target, workspace: Workspace) -> None:
        self.target = target
        self.workspace = workspace
        # The ids of the server's GPUs, once it has started, as far as they are known.
        self.gpus: Sequence[str] = ()
        workspace.log_file.touch()
        # The server inherits the environment as it is now.
        hide()
        log_opened(workspace.log_file)

    @abstractmethod
    def site(self, ports: Mapping[str, int]) -> Site:
        """Prepare a place for a server that listens on `ports`, by protocol, by default."""

    @abstractmethod
    def start(self, spec: LaunchSpec, staged: Mapping[str, Files]) -> None: ...

    @abstractmethod
    def endpoints(self) -> Mapping[str, Endpoint] | None:
        """By protocol. None until it is certain that this server, and no other, is there."""

    @abstractmethod
    def place(self, name: str, files: Files) -> None:
        """Make `files` the whole content of the folder `name` in the server's repository."""

    @abstractmethod
    def exit_reason(self) -> ExitReason | None:
        """None while the server runs."""

    @abstractmethod
    def stack(self) -> Mapping[str, str]:
        """What the launcher knows of what runs: image, digest, GPU, driver."""

    @abstractmethod
    def stop(self) -> None:
        """Leave only the log file. Safe at any stage, and more than once."""

    def memory(self) -> int | None:
        """The bytes that the server holds now, if that can be known."""
        return None

    def gpu_memory(self) -> int | None:
        """The same of its GPUs."""
        return None

    def processes(self) -> list[Process]:
        """Oldest first, if they can be known."""
        return []

    def notices(self) -> list[str]:
        """What the user should know about how this server ran."""
        return []

    def shortage(self, refusal: str) -> SetupError | None:
        """The limit of ours that made the server refuse a load with this message, if any."""
        return None

    def log_size(self) -> int:
        return self.workspace.log_file.stat().st_size

    def log(self, start: int = 0) -> str:
        """What the server wrote from byte `start` on, or the last `MAX_LOG_BYTES` of that."""
        with self.workspace.log_file.open("rb") as file:
            file.seek(max(start, self.log_size() - MAX_LOG_BYTES))
            return file.read(MAX_LOG_BYTES).decode(errors="replace")

    def _trim_log(self) -> None:
        """From a stopped server's log, cut the secrets, and the middle if it is long."""
        with suppress(OSError), self.workspace.log_file.open("r+b") as file:
            left_out = self.log_size() - 2 * MAX_LOG_BYTES
            if left_out > MAX_LOG_BYTES:
                file.seek(-MAX_LOG_BYTES, os.SEEK_END)
                end = file.read()
                file.seek(MAX_LOG_BYTES)
                file.write(f"\n[servecheck left out {left_out} bytes here]\n".encode() + end)
                file.truncate()
        log_closed(self.workspace.log_file)

    def _out_of_memory(self, cap: int) -> ExitReason:
        size = ByteSize(cap).human_readable()
        cause = f"The server was killed for using more than its memory cap of {size}"
        if self.target.settings.memory:
            fix = "Raise the 'memory' setting, or find what takes the memory."
            return ExitReason(f"{cause}.", fix, out_of_memory=True)
        cause += ", or than other programs had left. That cap is nearly all that the machine has."
        return ExitReason(cause, _FIND_MORE_MEMORY, out_of_memory=True)


def explain_exit(code: int) -> ExitReason:
    """`code` is an exit status, or minus the number of a signal."""
    if code >= 0:
        return ExitReason(f"The server exited with status {code}.")
    names = {each.value: each.name for each in signal.Signals}
    return ExitReason(f"The server was ended by {names.get(-code, f'signal {-code}')}.")
