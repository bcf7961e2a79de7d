"""Triton, as the harness sees it."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.defect import Defect, read_defects
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.servers.base import Control, ServerAccess, ServerKind
from pytest_servecheck.servers.triton import (
    changes,
    command,
    frameworks,
    layout,
    local,
    runtimes,
    stored,
    survey,
    targets,
    wanted_gpus,
    without_gpu,
)
from pytest_servecheck.servers.triton.control import TritonControl


@cache
def _defects() -> tuple[Defect, ...]:
    return read_defects(Path(__file__).with_name("defects").glob("*.toml"))


class Triton(ServerKind):
    name = "triton"
    ports = MappingProxyType({"http": 8000, "grpc": 8001})
    hosting_limit = stored.HOSTING_LIMIT
    dropped_rows = stored.DROPPED_ROWS
    worker_name = "triton_python_b"

    local_differs = (
        "It has Triton's Python backend only, and runs ONNX, TorchScript and TensorFlow models on "
        "backends of servecheck's."
    )

    nearest_local = staticmethod(targets.nearest_local)
    changes_between = staticmethod(changes.changes_between)
    expand = staticmethod(targets.expand)
    describe = staticmethod(targets.describe)
    image = staticmethod(targets.image_name)
    launch_spec = staticmethod(command.launch_spec)
    layout = staticmethod(layout.layout)
    read_model = staticmethod(stored.read_model)
    frameworks_needed = staticmethod(frameworks.frameworks_needed)
    code_at_load = staticmethod(stored.code_at_load)
    local_python = staticmethod(local.local_python)
    vet_model = staticmethod(stored.vet_model)
    gpus_wanted = staticmethod(wanted_gpus.gpus_wanted)
    without_gpu = staticmethod(without_gpu.without_gpu)
    require_runtime = staticmethod(runtimes.require_runtime)
    optional_backend = staticmethod(runtimes.optional_backend)
    survey = staticmethod(survey.survey)
    defects = staticmethod(_defects)

    def fits_local(self, requirement: str) -> bool:
        return not frameworks.asks_for_numpy_2(requirement)

    def control(self, http: HttpClient, access: ServerAccess) -> Control:
        return TritonControl(http)
