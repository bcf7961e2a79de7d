"""What every launcher does."""

from __future__ import annotations

import signal
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import Endpoint, LaunchSpec, Site
from pytest_servecheck.core.target import Target

LOOPBACK = "127.0.0.1"
MAX_LOG_BYTES = 4 * 2**20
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
class Ending:
    """Why a server is gone."""

    cause: str
    fix: str = ""
    out_of_memory: bool = False
    # Another program took a port between our choosing it and the server binding it.
    port_taken: bool = False


class Launcher(ABC):
    """Runs one server, once: `site`, then `start`, and at last `stop`."""

    def __init__(self, target: Target, workspace: Workspace) -> None:
        self.target = target
        self.workspace = workspace
        workspace.log_file.touch()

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
    def ending(self) -> Ending | None:
        """None while the server runs."""

    @abstractmethod
    def stack(self) -> Mapping[str, str]:
        """What the launcher knows of what runs: image, digest, GPU, driver."""

    @abstractmethod
    def stop(self) -> None:
        """Leave only the log file. Safe at any stage, and more than once."""

    def notices(self) -> list[str]:
        """What the user should know about how this server ran."""
        return []

    def log_size(self) -> int:
        return self.workspace.log_file.stat().st_size

    def log(self, start: int = 0) -> str:
        """What the server wrote from byte `start` on, or the last `MAX_LOG_BYTES` of that."""
        with self.workspace.log_file.open("rb") as file:
            file.seek(max(start, self.log_size() - MAX_LOG_BYTES))
            return file.read(MAX_LOG_BYTES).decode(errors="replace")

    def _memory_ending(self) -> Ending:
        cap = self.target.settings.memory.human_readable()
        return Ending(
            f"The server was killed for using more than its memory cap of {cap}.",
            "Raise the 'memory' setting, or find what takes the memory.",
            out_of_memory=True,
        )


def exit_ending(code: int) -> Ending:
    """`code` is an exit status, or minus the number of a signal."""
    if code >= 0:
        return Ending(f"The server exited with status {code}.")
    names = {each.value: each.name for each in signal.Signals}
    return Ending(f"The server was ended by {names.get(-code, f'signal {-code}')}.")
