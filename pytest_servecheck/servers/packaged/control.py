"""Load and unload, as the model repository extension has them, and nothing else of Triton's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import Document, Status
from pytest_servecheck.servers.base import Control, Statistics


class RepositoryControl(Control):
    takes_uploads = False

    def __init__(self, http: HttpClient) -> None:
        self._http = http

    def load(self, name: str, timeout_s: float, upload: Files | None = None) -> Status:
        return self._http.post(f"{_repository_path(name)}/load", {}, timeout_s).status

    def unload(self, name: str) -> Status:
        return self._http.post(f"{_repository_path(name)}/unload", {}).status

    def reconfigure(self, name: str, config: Mapping[str, Any], timeout_s: float) -> Status:
        raise Unsupported("The server takes no configuration in a load request.")

    def statistics(self, name: str) -> Statistics:
        raise Unsupported("The server has no statistics extension.")

    def config(self, name: str, version: str = "") -> Mapping[str, Any]:
        raise Unsupported("The server has no model configuration extension.")


def body_of(document: Document, kind: type) -> Any:
    document.status.require_ok()
    if not isinstance(document.body, kind):
        raise document.status.malformed(f"it is no JSON {kind.__name__}")
    return document.body


def _repository_path(name: str) -> str:
    return f"/v2/repository/models/{quote(name, safe='')}"
