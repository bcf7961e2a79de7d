"""The temporary folder of one run on one machine, which its workers there share.

The logs in it outlive the run.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.quiet import Quiet
from pytest_servecheck.core.text import file_name
from pytest_servecheck.launchers.base import CONTAINER_MARKER, Workspace
from pytest_servecheck.launchers.disks import best_place
from pytest_servecheck.launchers.leaked_folders import remove_leaked_folders
from pytest_servecheck.launchers.leftovers import remove_leftovers
from pytest_servecheck.launchers.model_folder import ModelFolder

_PREFIX = "servecheck-run-"
KEPT_RUNS = 10
# A folder for model files outside the run's own. The run's scratch folder has a link to each.
_EXTERNAL_PREFIX = "servecheck-models-"
# In the run's scratch folder: an image whose servers may have left files that belong to root.
IMAGE_NOTE = "image"
# A worker holds N.seat for as long as it lives. Workers come and go under the other lock.
_SEAT, _SEATING = ".seat", "seating.lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The system drops the lock when its holder dies, so a free lock means a dead run.
        self._lock = FileLock(path / "alive.lock", thread_local=False)
        self._seat: BaseFileLock | None = None
        self.quiet = Quiet(path)
        self._servers = itertools.count(1)
        self._model_spaces: dict[Path | None, Path] = {}
        self._external_folders: dict[Path, RunFolder] = {}
        self._choosing = threading.Lock()

    @classmethod
    def create(cls, prefix: str = _PREFIX, parent: Path | None = None) -> RunFolder:
        with _naming_the_folder():
            run = cls(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))
            run._lock.acquire()
            (run.path / "logs").mkdir()
        return run

    @classmethod
    def join(cls, theirs: Path, their_machine: str) -> tuple[RunFolder, int]:
        """For a worker, which is given the controller's folder: its machine's, and its seat there.

        The seat is the lowest number that no other worker of this machine has.
        """
        machine = socket.gethostname()
        with _naming_the_folder():
            if machine == their_machine and _is_ours(theirs):
                run = cls(theirs)
            else:
                # The machines of a cluster may share their temporary folder.
                run = cls(Path(tempfile.gettempdir(), f"{theirs.name}-{_digest(machine)[:6]}"))
                run.path.mkdir(mode=0o700, exist_ok=True)
                if not _is_ours(run.path):
                    raise FileExistsError(f"{run.path} is another user's")
            with FileLock(run.path / _SEATING):
                seats = (run.path / f"{number}{_SEAT}" for number in itertools.count())
                seat = next(each for each in seats if not is_held(each))
                run._seat = FileLock(seat, thread_local=False)
                run._seat.acquire()
            (run.path / "logs").mkdir(exist_ok=True)
        return run, int(seat.stem)

    def leave(self) -> None:
        """For a worker. Where there is no controller, the last one tidies up."""
        assert self._seat
        with suppress(OSError), FileLock(self.path / _SEATING):
            self._seat.release()
            if not self.is_live():
                self.close()

    def once(self, name: str, make: Callable[[], str]) -> str:
        """The first of this machine's processes to ask makes the text for all."""
        file = self.path / "scratch" / f"once-{_digest(name)[:16]}"
        with FileLock(self.path / f"{file.name}.lock"):
            if not file.exists():
                text = make()
                with _naming_the_folder():
                    file.parent.mkdir(exist_ok=True)
                    write_atomically(file, text)
        return file.read_bytes().decode()

    def workspace(self, label: str) -> Workspace:
        server = f"{os.getpid()}-{next(self._servers)}"
        name = f"{self.path.name}.{server}."
        scratch = self.path / "scratch" / server
        scratch.mkdir(parents=True)
        log_file = self.path / "logs" / f"{file_name(label)}-{server}.log"
        return Workspace(name, scratch, log_file, self.path)

    def model_folder(
        self, workspace: Workspace, repository: Path | None, other_places: Sequence[Path]
    ) -> ModelFolder:
        """In this folder, unless one of `other_places` suits the user's `repository` better."""
        with self._choosing:
            if repository not in self._model_spaces:
                place = best_place([self.path, *other_places], repository)
                owner = self if place == self.path else self._external_folder(place)
                self._model_spaces[repository] = owner.path / "scratch"
        space = self._model_spaces[repository]
        return ModelFolder(space / workspace.scratch.name / "models", space / "copies")

    def logs(self, *, of_this_process: bool = False) -> list[Path]:
        """A start that was refused, as for a GPU, leaves an empty one."""
        logs = [log for log in (self.path / "logs").glob("*.log") if log.stat().st_size]
        own = str(os.getpid())
        return [log for log in logs if not of_this_process or log.stem.split("-")[-2] == own]

    def is_first_to(self, action: str) -> bool:
        """True for just one of the workers that ask."""
        try:
            (self.path / f"{_digest(action)}.done").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def is_live(self) -> bool:
        return any(map(is_held, [Path(self._lock.lock_file), *self.path.glob(f"*{_SEAT}")]))

    def sweep(self) -> bool:
        """Remove what this run's servers left. False if they left nothing."""
        scratch = self.path / "scratch"
        left = any(scratch.glob("*"))
        if left:
            remove_leftovers(f"{self.path.name}.")
        for server in scratch.glob("[0-9]*"):
            remove_leaked_folders(server)
        if any(scratch.glob(f"*/{CONTAINER_MARKER}")):
            _remove_containers(self.path.name)
        note = scratch / IMAGE_NOTE
        image = note.read_text() if note.exists() else None
        for external in [link.readlink() for link in scratch.glob(f"{_EXTERNAL_PREFIX}*")]:
            _remove_folder(external, image)
        _remove_folder(scratch, image)
        return left

    def close(self) -> None:
        self.sweep()
        for folder in (self, *self._external_folders.values()):
            folder._lock.release()

    def _external_folder(self, place: Path) -> RunFolder:
        if place not in self._external_folders:
            # The run that knew of one may have gone with the temporary folder, at a reboot.
            for old in runs(_EXTERNAL_PREFIX, place):
                with suppress(OSError):
                    # A worker that has left may have made one for this run.
                    if not (old.is_live() or (self.path / "scratch" / old.path.name).exists()):
                        shutil.rmtree(old.path)
            external = self._external_folders[place] = RunFolder.create(_EXTERNAL_PREFIX, place)
            (self.path / "scratch" / external.path.name).symlink_to(external.path)
        return self._external_folders[place]


def runs(prefix: str = _PREFIX, parent: Path | None = None) -> Iterator[RunFolder]:
    """This user's runs, the newest first."""
    found = []
    for path in (parent or Path(tempfile.gettempdir())).glob(f"{prefix}*"):
        with suppress(OSError):
            # A run makes "logs" once it holds its lock; until then it would look dead.
            if _is_ours(path):
                found.append(((path / "logs").stat().st_mtime, path))
    return (RunFolder(path) for _, path in sorted(found, reverse=True))


def reap_dead_runs(keep_logs: int = KEPT_RUNS) -> int:
    """Sweep every dead run, and drop the logs of old ones. Returns how many had left something."""
    swept = dead = 0
    for run in runs():
        # Another run may be reaping the same folder.
        with suppress(OSError):
            if not run.is_live():
                swept += run.sweep()
                dead += 1
                if dead > keep_logs:
                    shutil.rmtree(run.path)
    return swept


def is_held(lock: Path) -> bool:
    """The system drops a lock when its holder dies."""
    with suppress(Timeout), FileLock(lock, timeout=0):
        return False
    return True


def _is_ours(folder: Path) -> bool:
    if os.path.islink(folder) or not os.path.isdir(folder):  # noqa: PTH112, PTH114
        return False
    return not hasattr(os, "getuid") or folder.stat().st_uid == os.getuid()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


@contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"The temporary folder cannot be written: {error}."
        raise SetupError(cause, "Set TMPDIR to a writable folder with room.") from None


def _remove_folder(folder: Path, image: str | None) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if image and folder.exists():
        from pytest_servecheck.launchers.container.daemon import connect
        from pytest_servecheck.launchers.container.mounts import empty_as_root

        with suppress(SetupError):
            empty_as_root(connect(), image, folder)
        shutil.rmtree(folder, ignore_errors=True)


def _remove_containers(run: str) -> None:
    # Imported only now: a run of local processes has no use for a Docker client.
    from pytest_servecheck.launchers.container.daemon import connect
    from pytest_servecheck.launchers.container.ownership import reap_containers

    # The containers' labels let the next run that does reach the daemon remove them.
    with suppress(SetupError):
        reap_containers(connect(), run)
