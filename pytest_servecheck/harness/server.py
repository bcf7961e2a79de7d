"""A live server, as checks and users' own tests see it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args, overload

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.interruption import uninterrupted
from pytest_servecheck.core.launch import Endpoint, LaunchSpec
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Skipped, Unsupported
from pytest_servecheck.harness.own_stress import StressResult, stress_for_a_test, workload_calling
from pytest_servecheck.harness.repository import LoadRefused, Repository
from pytest_servecheck.harness.sequences import ModelSequence, OpenSequences, new_sequence
from pytest_servecheck.launchers.base import Launcher
from pytest_servecheck.protocols.client import Client, Transport
from pytest_servecheck.protocols.grpc import ASK_FOR_FINAL, GrpcClient
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import (
    Inputs,
    ModelOrName,
    NoReply,
    Parameters,
    Reply,
    Request,
    Status,
    name_of,
)
from pytest_servecheck.servers.base import IndexEntry, ServerAccess, ServerKind, Statistics
from pytest_servecheck.servers.features import refuse_unknown_features

_HEALTH_TIMEOUT_S = 3
_NO_GPU = (
    "No GPU is in use, so GPU checks did not run. Use a GPU host, with --servecheck-gpu=require."
)


class Server:
    def __init__(
        self,
        kind: ServerKind,
        launcher: Launcher,
        spec: LaunchSpec,
        endpoints: Mapping[str, Endpoint],
        *,
        gpu: bool,
    ) -> None:
        self.target = launcher.target
        self.endpoints = endpoints
        # Those of its API. It may not claim them all.
        self.transports = kind.transports
        self.device = "unknown" if self.target.how == "url" else "gpu" if gpu else "cpu"
        # Python, NumPy, frameworks, image, GPU: as far as they are known.
        self.stack: Mapping[str, str] = {}
        self.launcher = launcher
        self.spec = spec
        self.kind = kind
        # The zoo model of a server that took it at its start, and can load no other.
        self.started_with: Model | None = None
        self._clients: dict[Transport, Client] = {}
        self._clients_lock = threading.Lock()
        self._control_client = kind.client(endpoints["http"], "http-json", self._timeout_s)
        assert isinstance(self._control_client, HttpClient)
        access = ServerAccess(self.target, spec, launcher.place, launcher.log)
        self.control = kind.control(self._control_client, access)
        self._identity = self.control.identity()
        self.version = self._identity.version
        self.repository = Repository(launcher, self.control, self._control_client)
        self._sequences = OpenSequences()
        self._id_types: dict[tuple[str, str], type[int | str] | None] = {}
        # The folders of the models that the one in a folder calls. A user's fixture sets it.
        self.steps_of: Callable[[Path], Sequence[Path]] = lambda _: ()
        # Keeps the run's other work still.
        self.measuring: Callable[[], AbstractContextManager[object]] = nullcontext

    def require(self, *features: str) -> None:
        """End the test as `unsupported` or `not-run` unless the server has these features."""
        refuse_unknown_features(set(features) - self._identity.features)
        for feature in features:
            if feature == "gpu":
                if self.device != "gpu":
                    raise NotRun(_NO_GPU)
            elif feature in self.spec.turned_off:
                raise Unsupported(f"The target's arguments turn off the feature {feature!r}.")
            elif feature not in self._identity.features:
                raise Unsupported(f"The server does not claim the feature {feature!r}.")

    def claims(self, feature: str) -> bool:
        refuse_unknown_features({feature} - self._identity.features)
        return feature in self._identity.features and feature not in self.spec.turned_off

    def require_runtime(self, runtime: str) -> None:
        """End the test as `unsupported` or `not-run` unless the server can run such models."""
        try:
            self.kind.require_runtime(runtime, self._identity, self.spec, self.stack)
        except Skipped as lack:
            lack.runtime = runtime
            raise

    def require_layout(self, model: Model) -> None:
        """End the test as `unsupported` unless the model can be laid out for this server."""
        self.kind.layout(model, gpu=self.device == "gpu")

    @overload
    def load(self, model: Model, timeout_s: float | None = None) -> Model: ...

    @overload
    def load(self, model: str | os.PathLike[str], timeout_s: float | None = None) -> str: ...

    def load(
        self, model: Model | str | os.PathLike[str], timeout_s: float | None = None
    ) -> ModelOrName:
        """Load a zoo model, or a folder in the server's own layout, unless it is loaded already.

        The models that it calls are loaded first. Returns what to pass to `infer`: the zoo model,
        or the folder's name.
        """
        __tracebackhide__ = True
        if isinstance(model, Model) and model is self.started_with:
            self.repository.touched[model.name] = model
            return model
        name = model.name if isinstance(model, Model) else _folder_of(model).name
        last, status = self._load_with_steps(model, timeout_s, is_forced=False)
        if not status.ok:
            raise LoadRefused(last, name, status)
        return model if isinstance(model, Model) else name

    def try_load(
        self, model: Model | str | os.PathLike[str], timeout_s: float | None = None
    ) -> Status:
        """Ask for a load, even of a loaded model, and return the answer, a refusal too."""
        return self._load_with_steps(model, timeout_s, is_forced=True)[1]

    def upload(self, model: Model) -> Status:
        """Ask for a load with the model's files in the request, and return the answer."""
        self.require("model-control", "uploads")
        return self.repository.upload(model, self.kind.layout(model, gpu=self.device == "gpu"))

    def unload(self, model: ModelOrName) -> None:
        """Unload a model, and wait until it is gone."""
        self.repository.unload(name_of(model))

    def infer(
        self,
        model: ModelOrName,
        inputs: Inputs,
        *,
        transport: Transport | None = None,
        outputs: Sequence[str] = (),
        version: str | int = "",
        parameters: Parameters | None = None,
        timeout_s: float | None = None,
    ) -> Reply:
        """Send a request, and fail unless it is answered."""
        __tracebackhide__ = True
        return self.client(transport).infer(
            model,
            inputs,
            outputs=outputs,
            version=version,
            parameters=parameters,
            timeout_s=timeout_s,
        )

    def stream(
        self,
        model: ModelOrName,
        inputs: Inputs,
        *,
        outputs: Sequence[str] = (),
        version: str | int = "",
        parameters: Parameters | None = None,
        timeout_s: float | None = None,
    ) -> list[Reply]:
        """Send a request to a model that streams, and return its responses. An error fails."""
        __tracebackhide__ = True
        request = Request.of(model, inputs, outputs=outputs, version=version, parameters=parameters)
        replies = self.send_streamed([request], timeout_s)
        for reply in replies:
            reply.require_ok()
        # A stream may end with a response that only says so.
        return [each for each in replies if each.outputs or not each.final]

    def send_streamed(self, requests: Sequence[Request], timeout_s: float | None) -> list[Reply]:
        """On one stream. Returns every response, an error too."""
        # 23.07 was seen to leave a finished stream open, which is no fault of the model.
        asked = ASK_FOR_FINAL if self.claims("final-response") else {}
        marked = [replace(each, parameters={**each.parameters, **asked}) for each in requests]
        return self.grpc.stream(marked, timeout_s)

    def sequence(
        self, model: ModelOrName, *, version: str | int = "", id: int | str | None = None
    ) -> ModelSequence:
        """For a `with` block, at whose end the sequence is ended if it is still open."""
        __tracebackhide__ = True
        self.require("sequences")
        key = name, version = name_of(model), str(version)
        # Asked once, since under load the question would be timed too.
        if key not in self._id_types:
            signature = self.control.signature(name, version, self.target.settings.of_model(name))
            self._id_types[key] = signature.sequence_id if signature else int
        if (id_type := self._id_types[key]) is None:
            raise BadInput(
                f"{name} takes no sequences, so each request would stand alone.",
                "Give it sequence_batching in its configuration, or call it with infer().",
            )
        return ModelSequence(self, name, version, id_type(new_sequence()) if id is None else id)

    def stress(
        self,
        send: Callable[[int], object],
        *,
        seconds: float = 2,
        requests: int = 0,
        callers: int | None = None,
        rate: float | None = None,
        max_errors: float = 0,
    ) -> StressResult:
        """Call `send` from many threads, with the number of each request, and time the calls.

        It fails if one of them does, but for a share of `max_errors` that a full queue turns away.
        """
        __tracebackhide__ = True
        workload = workload_calling(send)
        return stress_for_a_test(
            self,
            lambda _: workload,
            requests,
            seconds=seconds,
            callers=callers,
            rate=rate,
            max_errors=max_errors,
        )

    def client(self, transport: Transport | None = None) -> Client:
        """By default binary HTTP, which carries every datatype, where the server has it."""
        if transport is None:
            transport = "http-binary" if "http-binary" in self._identity.features else "http-json"
        if transport not in get_args(Transport):
            choices = ", ".join(self.transports)
            raise ValueError(f"{transport!r} is no transport. Choose from {choices}.")
        self.require(transport)
        protocol = transport.partition("-")[0]
        if protocol not in self.endpoints:
            raise NotRun("The server's gRPC address is not known. Give it in the 'grpc' setting.")
        with self._clients_lock:
            if transport not in self._clients:
                client = self.kind.client(self.endpoints[protocol], transport, self._timeout_s)
                if self.target.how == "url":
                    client.watch = partial(self._sequences.watch, client)
                self._clients[transport] = client
            return self._clients[transport]

    @property
    def http(self) -> HttpClient:
        """The JSON client, which can also send any bytes to any path."""
        client = self.client("http-json")
        assert isinstance(client, HttpClient)
        return client

    @property
    def grpc(self) -> GrpcClient:
        """The raw client, which can also send any message."""
        client = self.client("grpc-raw")
        if not isinstance(client, GrpcClient):
            raise Unsupported("The server has another gRPC service. Use client('grpc-raw').")
        return client

    @contextmanager
    def unpaced(self) -> Iterator[None]:
        """Without the pause that a running server's requests keep."""
        paced = self.endpoints
        self._use({name: replace(each, pace_s=0) for name, each in paced.items()})
        try:
            yield
        finally:
            self._use(paced)

    def _use(self, endpoints: Mapping[str, Endpoint]) -> None:
        with self._clients_lock:
            self.endpoints = endpoints
            for transport, client in self._clients.items():
                client.endpoint = endpoints[transport.partition("-")[0]]

    def index(self) -> list[IndexEntry]:
        self.require("model-control")
        return self.control.index()

    def statistics(self, model: ModelOrName) -> Statistics:
        self.require("statistics")
        return self.control.statistics(name_of(model))

    def config(self, model: ModelOrName, version: str = "") -> Mapping[str, Any]:
        self.require("model-config")
        return self.control.config(name_of(model), version)

    def log(self) -> str:
        """The end of what the server has written, up to 4 MiB."""
        return self.launcher.log()

    def answers_health_call(self) -> bool:
        """With any answer, on a new connection."""
        probe = self.kind.client(self.endpoints["http"], "http-json", _HEALTH_TIMEOUT_S)
        try:
            probe.live()
        except CheckFailed as failure:
            return not isinstance(failure, NoReply)
        finally:
            probe.close()
        return True

    def take_used_transports(self) -> list[Transport]:
        """The transports that were used since the last call of this."""
        used = [name for name, client in self._clients.items() if client.was_used]
        for client in self._clients.values():
            client.was_used = False
        return used

    def stop(self) -> None:
        try:
            if self.target.how == "url":
                uninterrupted(self._withdraw)
        finally:
            for client in (self._control_client, *self._clients.values()):
                client.close()
            self.launcher.stop()

    @property
    def _timeout_s(self) -> float:
        return self.target.settings.request_timeout

    def _withdraw(self) -> None:
        self._sequences.end_all()
        self.repository.withdraw_uploads()

    def _load_with_steps(
        self, model: Model | str | os.PathLike[str], timeout_s: float | None, *, is_forced: bool
    ) -> tuple[str, Status]:
        """The last model that was asked for, and the answer. It stops at a step that is refused."""
        for step in () if isinstance(model, Model) else self.steps_of(_folder_of(model)):
            if not self.repository.is_loaded(name := self._stage(step)):
                # The server may have taken an ensemble down while its step was away.
                is_forced, status = True, self._ask_to_load(step, name, timeout_s)
                if not status.ok:
                    return name, status
        if self.repository.is_loaded(name := self._stage(model)) and not is_forced:
            return name, Status("not sent", "ok", f"load {name}")
        return name, self._ask_to_load(model, name, timeout_s)

    def _ask_to_load(self, model: object, name: str, timeout_s: float | None) -> Status:
        self._id_types.clear()
        status = self.repository.load(name, timeout_s)
        # A running server was not surveyed, so only a refusal tells which backends it lacks.
        is_unsurveyed = self.target.how == "url" and isinstance(model, Model)
        if is_unsurveyed and self.control.lacks_backend(status):
            raise NotRun(f"The running server has no backend for {name}. Check its image instead.")
        return status

    def _stage(self, model: Model | str | os.PathLike[str]) -> str:
        self.require("model-control")
        if isinstance(model, Model):
            self.require_runtime(model.runtime)
            if model.runtime == "ensemble" and self.target.how == "url":
                raise NotRun("An ensemble finds its steps only in the repository, not in uploads.")
            for other in model.depends_on:
                self.load(other)
            files = self.kind.layout(model, gpu=self.device == "gpu")
            self.repository.stage(model.name, files, model)
            return model.name
        folder = _folder_of(model)
        self.repository.stage(folder.name, {".": folder})
        return folder.name


def _folder_of(model: str | os.PathLike[str]) -> Path:
    folder = Path(os.path.abspath(model))  # noqa: PTH100 (a link keeps its own name)
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.", "Name one model's folder.")
    return folder
