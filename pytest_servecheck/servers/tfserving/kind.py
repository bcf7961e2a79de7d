"""TensorFlow Serving, as the harness sees it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.defect import Defect, read_defects
from pytest_servecheck.core.launch import Endpoint, LaunchSpec
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.protocols.client import Client, Transport
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.protocols.tfserving.grpc import PredictClient
from pytest_servecheck.protocols.tfserving.rest import RestClient
from pytest_servecheck.protocols.tfserving.service import API
from pytest_servecheck.servers.base import Control, Identity, ServerAccess, ServerKind, Survey
from pytest_servecheck.servers.tfserving import command, layout, stored, targets
from pytest_servecheck.servers.tfserving.control import ServingControl
from pytest_servecheck.servers.tfserving.sources import ADOPTED
from pytest_servecheck.servers.tfserving.without_gpu import without_gpu


@cache
def _defects() -> tuple[Defect, ...]:
    return read_defects(Path(__file__).with_name("defects").glob("*.toml"))


class TensorFlowServing(ServerKind):
    name = "tfserving"
    ports = MappingProxyType({"http": 8501, "grpc": 8500})
    api = API
    transports = ("http-json", "http-rows", "grpc-typed", "grpc-raw")
    adopts = ADOPTED
    runs_code_at_unload = False
    # Written at each reading of the config file.
    log_noise = re.compile(
        r"(?m)^.*\] +(?:Adding/updating models|\(Re-\)adding model|Finished adding/updating).*\n?"
    )

    expand = staticmethod(targets.expand)
    describe = staticmethod(targets.describe)
    is_built_for_gpu = staticmethod(targets.is_built_for_gpu)
    without_gpu = staticmethod(without_gpu)
    why_no_gpu = staticmethod(targets.why_no_gpu)
    image = staticmethod(targets.image_name)
    launch_spec = staticmethod(command.launch_spec)
    layout = staticmethod(layout.layout)
    find_models = staticmethod(stored.find_models)
    defects = staticmethod(_defects)

    def client(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> Client:
        make = RestClient if transport.startswith("http") else PredictClient
        return make(endpoint, transport, timeout_s)

    def control(self, http: HttpClient, access: ServerAccess) -> Control:
        assert isinstance(http, RestClient)
        return ServingControl(http, access)

    def require_runtime(
        self, runtime: str, identity: Identity, spec: LaunchSpec, stack: Mapping[str, str]
    ) -> None:
        # A Python model of the zoo may have a SavedModel for a twin, which its layout looks for.
        if runtime not in ("tensorflow", "python"):
            raise Unsupported(f"TensorFlow Serving does not run {runtime} models.")

    def survey(self, try_load: Callable[[Model], Status], log: Callable[[], str]) -> Survey:
        # TensorFlow creates its devices, and logs them, for the first model.
        try_load(ADD_SUB).require_ok()
        written = log()
        library = re.search(r"TensorFlow Library: (\S+)", written)
        on_gpu = bool(re.search(r"Created (TensorFlow )?device .*device:GPU:\d", written))
        return Survey(on_gpu, {"tensorflow": library[1]} if library else {})
