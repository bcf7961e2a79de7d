"""Triton's model repository, statistics and configuration extensions."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.protocols.http import HttpClient, model_path, url_segment
from pytest_servecheck.protocols.messages import Document, Status
from pytest_servecheck.servers.base import Control, Identity, IndexEntry, Statistics
from pytest_servecheck.servers.triton.signature import is_cached, read_signature, step_names
from pytest_servecheck.servers.triton.unbatched import unbatched
from pytest_servecheck.servers.triton.uploads import idle_model, upload_parameters

# The features that checks ask for, by the extension that claims each.
_FEATURES = {
    "binary_tensor_data": "http-binary",
    "classification": "classification",
    "cuda_shared_memory": "cuda-shared-memory",
    "model_configuration": "model-config",
    "model_repository": "model-control",
    "schedule_policy": "schedule-policy",
    "sequence": "sequences",
    "statistics": "statistics",
    "system_shared_memory": "system-shared-memory",
}
_ALWAYS = {
    "strict-readiness",
    "checked-signatures",
    "reload",
    "http-json",
    "grpc-typed",
    "batch-axis",
    "batching",
    "versions",
    "ensembles",
    "decoupled",
}
# Features that no extension names, by the first minor version of 2.x that has each.
_SINCE = {
    "grpc-raw": 2,
    "onnx-op-libraries": 1,
    "torchvision-ops": 1,
    "dlpack": 13,
    "auto-complete": 24,
    "tensorflow-op-libraries": 30,
    "optional-inputs": 18,
    "dlpack-protocol": 34,
    "bfloat16": 22,
    "uploads": 22,
    "final-response": 35,
    "iterative-sequences": 40,
}
_NO_BACKEND = re.compile(r"unable to find (backend library for backend '\w+'|'libtriton_\w+\.so')")
_FAILED_VERSION = re.compile(r"version (\d+) is at UNAVAILABLE state")


class TritonControl(Control):
    def __init__(self, http: HttpClient) -> None:
        self._http = http

    def identity(self) -> Identity:
        body = _body(self._http.server_metadata(), dict)
        if body.get("name") != "triton":
            raise SetupError(
                f"The server calls itself {body.get('name')!r}, not 'triton'.",
                "Point the target at a Triton server.",
            )
        version = str(body.get("version"))
        features = {_FEATURES[name] for name in body.get("extensions", ()) if name in _FEATURES}
        number = tuple(int(part) for part in re.findall(r"\d+", version)[:2])
        # A build from source may call itself 0.0.0; it is taken to be recent.
        features |= {name for name, minor in _SINCE.items() if not (2, 0) <= number < (2, minor)}
        return Identity(version, frozenset(features | _ALWAYS))

    def load(self, name: str, timeout_s: float, upload: Files | None = None) -> Status:
        if upload is None:
            return self._load(name, {}, timeout_s)
        parameters, serving = upload_parameters(name, upload), self._serving()
        status = self._load(name, {"parameters": parameters}, timeout_s)
        if status.ok:
            self._leave_ensembles_alone(name, self._serving() - serving)
        else:
            self._clear_refusal(name, status, timeout_s)
        # A running server is not surveyed, so only this shows which backends it lacks.
        if lack := _NO_BACKEND.search(status.message):
            raise NotRun(f"The running server has no backend for {name}. It says: {lack[0]}.")
        return status

    def lacks_backend(self, refusal: Status) -> bool:
        return bool(re.search(r"unable to find (backend library|'libtriton_)", refusal.message))

    def unload(self, name: str) -> Status:
        return self._http.post(f"{_repository_path(name)}/unload", {}).status

    def index(self) -> list[IndexEntry]:
        return [
            IndexEntry(*(str(entry.get(key, "")) for key in ("name", "version", "state", "reason")))
            for entry in _body(self._http.post("/v2/repository/index", {}), list)
        ]

    def statistics(self, name: str) -> Statistics:
        versions = _body(self._http.get(f"{model_path(name)}/stats"), dict)["model_stats"]
        sizes: Counter[int] = Counter()
        for batch in (batch for version in versions for batch in version["batch_stats"]):
            sizes[batch["batch_size"]] += batch["compute_infer"]["count"]
        rows = sum(version["inference_count"] for version in versions)
        executions = sum(version["execution_count"] for version in versions)

        def total(phase: str, unit: str) -> int:
            return sum(int(version["inference_stats"][phase][unit]) for version in versions)

        times = total("success", "ns") / 1e9, total("queue", "ns") / 1e9
        return Statistics(rows, executions, sizes, total("success", "count"), *times)

    def config(self, name: str, version: str = "") -> Mapping[str, Any]:
        return dict(_body(self._http.get(f"{model_path(name, version)}/config"), dict))

    def signature(self, name: str, version: str, settings: ModelSettings) -> Signature:
        return read_signature(self.config(name, version), self.config)

    def turn_caches_off(self, names: Sequence[str], timeout_s: float) -> None:
        for name in names:
            config = self.config(name)
            if is_cached(config):
                self._reconfigure(name, {**config, "response_cache": {"enable": False}}, timeout_s)
            # The steps of a remote ensemble are known to the server alone.
            self.turn_caches_off([n for n in step_names(config) if n not in names], timeout_s)

    def hold_batches(self, name: str, rows: int, delay_s: float, timeout_s: float) -> None:
        delay = round(delay_s * 1e6)
        batcher = {"preferred_batch_size": [rows], "max_queue_delay_microseconds": delay}
        self._reconfigure(name, {**self.config(name), "dynamic_batching": batcher}, timeout_s)

    def stop_cutting_rows(self, name: str, timeout_s: float) -> None:
        config = unbatched(self.config(name))
        if config is None:
            return super().stop_cutting_rows(name, timeout_s)
        return self._reconfigure(name, config, timeout_s)

    def _reconfigure(self, name: str, config: Mapping[str, Any], timeout_s: float) -> None:
        """A release that cannot do this stays as it was, and the check that needs it sees so."""
        self._load(name, {"parameters": {"config": json.dumps(config)}}, timeout_s)

    def _load(self, name: str, document: Mapping[str, Any], timeout_s: float) -> Status:
        return self._http.post(f"{_repository_path(name)}/load", document, timeout_s).status

    def _serving(self) -> set[str]:
        return {entry.name for entry in self.index() if entry.state == "READY"}

    def _leave_ensembles_alone(self, name: str, newly_serving: set[str]) -> None:
        """An ensemble that failed for lack of a step starts with any model of that name.

        No call shows such an ensemble beforehand.
        """
        for other in newly_serving:
            if name in step_names(self.config(other)):
                self.unload(name).require_ok()
                raise NotRun(
                    f"The running server's ensemble {other} waits for a model named {name}, "
                    "so ours was taken back."
                )

    def _clear_refusal(self, name: str, refusal: Status, timeout_s: float) -> None:
        """A version that failed keeps the whole server not ready, and an unload does not help.

        Only a sound load of that version replaces its state.
        """
        versions = _FAILED_VERSION.findall(refusal.message)
        if versions and not self._http.model_ready(name) and not self._http.ready():
            parameters = upload_parameters(name, idle_model(versions))
            self._load(name, {"parameters": parameters}, timeout_s)
            self.unload(name)


def _repository_path(name: str) -> str:
    return f"/v2/repository/models/{url_segment(name)}"


def _body(document: Document, kind: type) -> Any:
    document.status.require_ok()
    if not isinstance(document.body, kind):
        raise document.status.malformed(f"it is no JSON {kind.__name__}")
    return document.body
