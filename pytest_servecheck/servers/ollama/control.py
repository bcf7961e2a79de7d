"""Create a model on Ollama, with the calls that `ollama create` makes."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files, read_all, sha256_of, walk
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.servers.ollama.modelfile import NAME, parse_modelfile, weights_named
from pytest_servecheck.servers.ollama.stored import ADAPTER
from pytest_servecheck.servers.text.kind import TextControl

# Of a Hugging Face folder, what its converter reads.
_CONVERTED = (".safetensors", ".json", ".model", ".jinja")


class OllamaControl(TextControl):
    def __init__(self, version: str, http: HttpClient) -> None:
        super().__init__(version)
        self._http = http
        self._loaded: dict[str, Status] = {}

    def load(self, name: str, timeout_s: float, upload: Files | None = None) -> Status:
        assert upload
        if not (name in self._loaded and self._loaded[name].ok):
            created = self._create(name, upload, timeout_s)
            self._loaded[name] = self._bring_up(name, timeout_s) if created.ok else created
        return self._loaded[name]

    def _create(self, name: str, files: Files, timeout_s: float) -> Status:
        request = {"model": name, "stream": False, **_settings(files)}
        is_folder = "config.json" in files
        for path, content in walk(files):
            if content is None or path == NAME or (is_folder and not path.endswith(_CONVERTED)):
                continue
            digest = f"sha256:{sha256_of(content)}"
            if not (status := self._send(digest, content, timeout_s)).ok:
                return status
            key = "adapters" if path.startswith(ADAPTER) else "files"
            request.setdefault(key, {})[path.removeprefix(ADAPTER)] = digest  # type: ignore[index]
        return self._http.post("/api/create", request, timeout_s).status

    def _send(self, digest: str, content: Path | bytes, timeout_s: float) -> Status:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            status = self._http.exchange(
                "POST", f"/api/blobs/{digest}", stream, {}, timeout_s
            ).status
        return replace(status, kind="ok") if status.code == "HTTP 201" else status

    def _bring_up(self, name: str, timeout_s: float) -> Status:
        """Else the first request would load it, within the shorter time that a request has."""
        return self._http.post("/api/embed", {"model": name, "input": []}, timeout_s).status


def _settings(files: Files) -> dict[str, object]:
    if (given := files.get(NAME)) is None:
        return {}
    path = given if isinstance(given, Path) else Path(NAME)
    try:
        modelfile = parse_modelfile(read_all({NAME: given})[NAME], path)
        for name in (*modelfile.sources, *modelfile.adapters) if given is path else ():
            weights_named(name, path)
    except ReadError as error:
        raise BadInput(f"{error}.", error.fix) from None
    return modelfile.request
