"""Keep track of what is in a server's repository, and what of it is loaded."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.core.files import Files, walk
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.progress import working_on
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.harness.uploads import Uploads
from pytest_servecheck.launchers.base import Launcher
from pytest_servecheck.protocols.client import Client
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.servers.base import Control


class LoadRefused(CheckFailed):
    def __init__(self, name: str, wanted_by: str, status: Status) -> None:
        why = "" if name == wanted_by else f", which {wanted_by} needs,"
        super().__init__(
            "load refused", f"The model {name}{why} did not load.", evidence=str(status)
        )
        self.model = name
        self.said = status.message


class Repository:
    def __init__(self, launcher: Launcher, control: Control, client: Client) -> None:
        self._launcher = launcher
        self._control = control
        self._settings = launcher.target.settings
        # A running server takes a model's files in the load request.
        is_running = launcher.target.how == "url"
        self._uploads = Uploads(control, client, self._settings) if is_running else None
        self._staged: dict[str, Files] = {}
        self._stamps: dict[str, object] = {}
        self._loaded: set[str] = set()
        # The models that the current check asked for. A user's folder has no description.
        self.touched: dict[str, Model | None] = {}
        # A refused load may leave the server not ready, which must not reach the next check.
        self.had_refusal = False

    def stage(self, name: str, files: Files, model: Model | None = None) -> None:
        self.touched.pop(name, None)
        self.touched[name] = model
        # A user's test may edit its folder between two loads.
        stamps = None if model else stamps_of(files)
        if self._staged.get(name) == files and self._stamps[name] == stamps:
            return
        if self._uploads:
            self._uploads.require_allowed()
        else:
            self._launcher.place(name, files)
        self._staged[name], self._stamps[name] = files, stamps
        self._control.note_staged(name, files)
        self._loaded.discard(name)

    @property
    def has_models(self) -> bool:
        return bool(self._staged)

    @property
    def folders(self) -> dict[str, Path]:
        """Of the models that were staged as one folder, as a user's are."""
        staged = self._staged.items()
        return {name: top for name, files in staged if isinstance(top := files.get("."), Path)}

    def is_loaded(self, name: str) -> bool:
        return name in self._loaded

    def load(self, name: str, timeout_s: float | None) -> Status:
        timeout_s = timeout_s or self._settings.load_timeout
        with working_on("loading"):
            if self._uploads:
                status = self._uploads.load(name, self._staged[name], timeout_s)
            else:
                status = self._control.load(name, timeout_s, None)
        if status.ok:
            self._loaded.add(name)
        else:
            self.had_refusal = True
            # Such a refusal says nothing about the model, and must not pass for the server's.
            if shortage := self._launcher.shortage(status.message):
                raise shortage
        return status

    def upload(self, model: Model, files: Files) -> Status:
        """Load from files that travel in the request, as a running server always does."""
        if self._uploads:
            self.stage(model.name, files, model)
            return self.load(model.name, None)
        self.touched[model.name] = model
        status = self._control.load(model.name, self._settings.load_timeout, files)
        self.had_refusal |= not status.ok
        return status

    def unload(self, name: str) -> None:
        __tracebackhide__ = True
        if self._uploads:
            self._uploads.require_ours(name)
        self._control.unload(name).require_ok()
        self._loaded.discard(name)
        # The call returns before the model is gone.
        if not wait_until(lambda: self._is_gone(name), self._settings.load_timeout):
            observed = f"{name} was still there {self._settings.load_timeout:g} s after its unload."
            raise CheckFailed("hang", observed)

    def withdraw_uploads(self) -> None:
        if self._uploads:
            self._uploads.withdraw()

    def _is_gone(self, name: str) -> bool:
        states = {entry.state for entry in self._control.index() if entry.name == name}
        return states <= {"UNAVAILABLE", ""}


def stamps_of(files: Files) -> dict[str, tuple[int, ...]]:
    found = {name: path.stat() for name, path in walk(files) if isinstance(path, Path)}
    # A copy may keep the time of modification, and cannot keep that of the change.
    return {
        name: (each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in found.items()
    }
