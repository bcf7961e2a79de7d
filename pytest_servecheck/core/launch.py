"""Where servers and launchers meet: a launcher offers a site, a server answers with a spec."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import Files

# Prints a line that stays, as of a download. How far a step is, `core/progress.py` is told.
Progress = Callable[[str], None]

# At the start of a path in `StartOptions.preload`, stands for the server's repository.
IN_REPOSITORY = "{repository}"


class StartOtherwise(SetupError):
    """The site lacks something that was offered. The launcher knows by now, so try again."""


@dataclass(frozen=True)
class Site:
    """Where a server is about to run. Addresses and `repository` are as the server sees them."""

    repository: str
    host: str
    ports: Mapping[str, int]
    # Starts the name of each shared-memory file that is to be removed with the server.
    shm_prefix: str
    # A folder on this machine that is removed with the server.
    scratch: Path
    # The variables that the server starts with: the image's, or this process's.
    env: Mapping[str, str]
    # Whether a relay can stand before the server. See `LaunchSpec.hidden_at`.
    has_relay: bool = False


@dataclass(frozen=True)
class GpuWish:
    """What a server's models ask for, where the run uses GPUs."""

    # One more than the highest number that a model names.
    count: int = 1
    # A model may use any GPU that it finds.
    takes_all: bool = False

    @classmethod
    def of_all(cls, wishes: Iterable[GpuWish]) -> GpuWish:
        each = [cls(), *wishes]
        return cls(max(wish.count for wish in each), any(wish.takes_all for wish in each))


@dataclass(frozen=True)
class StartOptions:
    """What a check wants of a server of its own, beyond the target's settings."""

    arguments: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    preload: tuple[str, ...] = ()
    # Leave out the flags that make the zoo faster, as production does.
    release_defaults: bool = False
    # What a local server is to have installed.
    frameworks: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    # Folders to put into the repository before the start, by name.
    staged: Mapping[str, Files] = field(default_factory=dict)
    # A repository that only the server can read, such as s3://bucket/models, in place of ours.
    remote_repository: str | None = None
    # Models to load during the start, and the time that this adds to it. One may fail.
    load_at_start: tuple[str, ...] = ()
    load_timeout_s: float = 0.0
    # The one model of that list embeds text, which a server may have to be told.
    embeds: bool = False
    gpus: GpuWish = field(default_factory=GpuWish)


@dataclass(frozen=True)
class LaunchSpec:
    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    # The flags that the user did not ask for, for the report.
    added_flags: tuple[str, ...] = ()
    # Names the exact build when it is known, as known defects do.
    build: str | None = None
    # The runtimes that run on a backend of ours, not on the maker's.
    hosted: tuple[str, ...] = ()
    # The packages that were installed only because the models import them.
    unasked: tuple[str, ...] = ()
    # The site-packages with the frameworks of those backends.
    packages: Path | None = None
    # The model repository as the server sees it, where that is a folder of ours.
    repository: str = ""
    # The features that the user's arguments turn off.
    turned_off: tuple[str, ...] = ()
    # Folders that the server itself needs in its repository before the start, by name.
    staged: Mapping[str, Files] = field(default_factory=dict)
    # An image's entrypoint would take the command for flags, so it has to go.
    replaces_entrypoint: bool = False
    # Globs of the folders that a process makes outside TMPDIR, and leaves when it is killed.
    leaked_folders: tuple[str, ...] = ()
    # Whoever reaches its ports can make it load code of their own.
    takes_code: bool = False
    # Where it listens instead, out of other users' reach, by protocol: for a process on a Unix
    # socket, and in a container on a port of that loopback. A relay lets only this user through.
    hidden_at: Mapping[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    base_path: str = ""
    tls: bool = False
    ca_file: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The pause before each request, for a server that is not ours.
    pace_s: float = 0.0

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
