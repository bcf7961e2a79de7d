"""Manage the server through its config file, which it reads once a second.

gRPC has a call for that too, but it needs an extra, and REST has none.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import Files, walk
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.protocols.client import hang
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.protocols.tfserving.rest import RestClient
from pytest_servecheck.protocols.tfserving.service import VersionStatus, signatures_in, versions_in
from pytest_servecheck.servers.base import Control, Identity, IndexEntry, ServerAccess
from pytest_servecheck.servers.tfserving.command import PER_MODEL_BATCHING, repository_of
from pytest_servecheck.servers.tfserving.config import CONFIG_FOLDER, config_files
from pytest_servecheck.servers.tfserving.layout import entry_in
from pytest_servecheck.servers.tfserving.releases import RELEASES, version_in_banner
from pytest_servecheck.servers.tfserving.signature import read_signature

_FEATURES = frozenset(
    {
        *("http-json", "http-rows", "grpc-typed", "grpc-raw"),
        *("batch-axis", "batching", "bfloat16", "model-config", "model-control", "versions"),
    }
)
_READING = "Finished adding/updating models"
# For a log that leaves that line out.
_SEVERAL_READINGS_S = 10
_STATES = {"AVAILABLE": "READY", "START": "LOADING", "END": "UNAVAILABLE"}
_VERSION_FOLDER = re.compile(r"(?:\./)?\d+(?:/|$)")


class ServingControl(Control):
    def __init__(self, rest: RestClient, access: ServerAccess) -> None:
        self._rest = rest
        self._access = access
        self._staged: dict[str, Files] = {}
        # The models in the config file, each with the further fields of its entry.
        self._listed: dict[str, str] = {}

    def identity(self) -> Identity:
        if not (health := self._rest.live()):
            raise SetupError(
                "The server does not answer as TensorFlow Serving does.",
                "Point the target at its REST port, which is 8501 in the official image.",
                str(health.status),
            )
        log = self._access.log()
        _refuse_ignored_flag(log)
        # Only the maker's images are known to have been built with TF Text.
        linked_in = {"tensorflow-text"} if self._access.target.how == "release" else set()
        return Identity(version_in_banner(log), _FEATURES | linked_in)

    def note_staged(self, name: str, files: Files) -> None:
        self._staged[name] = files

    def load(self, name: str, timeout_s: float, upload: Files | None = None) -> Status:
        if upload is not None:
            raise NotRun("TensorFlow Serving cannot be sent a model. Use an image or a program.")
        call, files = f"load {name}", self._staged[name]
        if not any(_VERSION_FOLDER.match(path) for path, _ in walk(files)):
            # Listed, it would make the server wait for ever, and load nothing else meanwhile.
            reason = f"No versions of servable {name} found: it has no folder named by a number."
            return Status("not listed", "client-error", call, reason)
        if name in self._listed:
            self.unload(name)
            if not wait_until(lambda: self._has_ended(name), timeout_s):
                raise hang(f"unload {name}", timeout_s)
        versions = self._list_and_wait(name, timeout_s)
        if not versions:
            raise hang(call, timeout_s)
        if errors := [f"version {each.version}: {each.error}" for each in versions if each.error]:
            self.unload(name)
            return Status("state END", "client-error", call, "\n".join(errors))
        return Status("state AVAILABLE", "ok", call)

    def unload(self, name: str) -> Status:
        if self._listed.pop(name, None) is not None:
            self._write_config()
        return Status("not listed", "ok", f"unload {name}")

    def index(self) -> list[IndexEntry]:
        """No call lists the models, so these are the ones that we know the names of."""
        return [
            IndexEntry(name, each.version, _STATES.get(each.state, each.state), each.error)
            for name in sorted({*self._staged, *self._access.target.settings.models})
            for each in self._versions(name)
        ]

    def config(self, name: str, version: str = "") -> Mapping[str, Any]:
        """A model has none, so this is its metadata, with every signature."""
        metadata = self._rest.signature_defs(name, version)
        metadata.status.require_ok()
        return dict(metadata.body)

    def signature(self, name: str, version: str, settings: ModelSettings) -> Signature:
        signatures = signatures_in(self._rest.signature_defs(name, version))
        return read_signature(signatures, settings, self._access.target.settings.arguments)

    def _list_and_wait(self, name: str, timeout_s: float) -> list[VersionStatus]:
        """The versions that this load tried, once it is over. Empty if it is not over in time."""
        # The server goes on reporting a version that has ended, so an old error is no news.
        stale, failures = self._versions(name), self._failures(name)
        if any(each.error for each in stale):
            self._await_a_reading()
        self._listed[name] = entry_in(self._staged[name])
        self._write_config()
        last: list[VersionStatus] = []

        def look() -> list[VersionStatus]:
            nonlocal last
            before, last = last, self._versions(name)
            # Several versions appear one after the other, so one look may come too early.
            if last != before or any(each.state not in ("AVAILABLE", "END") for each in last):
                return []
            failed_again = any(each.error for each in stale) and self._failures(name) > failures
            return [
                each
                for each in last
                if each.state == "AVAILABLE" or (each.error and (failed_again or each not in stale))
            ]

        return wait_until(look, timeout_s)

    def _await_a_reading(self) -> None:
        """A version that failed is tried again only if the server has seen it leave the config."""
        wanted = self._access.log().count(_READING) + 2
        wait_until(lambda: self._access.log().count(_READING) >= wanted, _SEVERAL_READINGS_S)

    def _versions(self, name: str) -> list[VersionStatus]:
        document = self._rest.model_status(name)
        return [] if document.status.code == "HTTP 404" else versions_in(document)

    def _has_ended(self, name: str) -> bool:
        return all(each.state == "END" for each in self._versions(name))

    def _failures(self, name: str) -> int:
        return self._access.log().count(f"Loading servable: {{name: {name} version: ")

    def _write_config(self) -> None:
        repository = repository_of(self._access.spec)
        self._access.place(CONFIG_FOLDER, config_files(repository, self._listed))


def _refuse_ignored_flag(log: str) -> None:
    """The server only mentions it, and would run without what the flag was meant to do."""
    if not (ignored := re.search(r"^unknown argument: (.*)", log, re.MULTILINE)):
        return
    if ignored[1].startswith(PER_MODEL_BATCHING):
        raise SetupError(
            f"The server is older than {RELEASES[0]}, and lacks a flag that is needed.",
            "Use a later one, or start it yourself and name it as tfserving+url:URL.",
            ignored[0],
        )
    raise SetupError(
        f"The server ignored the argument {ignored[1]}.",
        "Correct it in the target's arguments. Write each as --flag=value.",
        ignored[0],
    )
