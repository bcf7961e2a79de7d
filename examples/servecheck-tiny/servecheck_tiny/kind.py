"""What servecheck has to know of the toy server."""

import sys
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.defect import read_defects
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.launch import LaunchSpec
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.servers.base import Identity, IndexEntry, ServerKind, Survey
from pytest_servecheck.servers.packaged.control import RepositoryControl, body_of
from pytest_servecheck.servers.packaged.plain import plain_files

HERE = Path(__file__).parent


class TinyControl(RepositoryControl):
    def identity(self):
        version = body_of(self._http.server_metadata(), dict)["version"]
        return Identity(version, frozenset({"http-json", "model-control"}))

    def index(self):
        names = body_of(self._http.post("/v2/repository/index", {}), list)
        return [IndexEntry(name, "", "READY", "") for name in names]


class Tiny(ServerKind):
    name = "tiny"
    ports = MappingProxyType({"http": 8000})
    follows = ("kserve/open-inference-protocol:",)
    loads_at_start = False

    def expand(self, target):
        if target.how == "local" and target.what != "1.0":
            raise BadInput(f"{target.what!r} is no release of tiny.", "Use tiny+local:1.0.")
        return [target]

    def describe(self, target):
        return "the toy server"

    def image(self, target):
        return target.what if target.how == "image" else f"example/tiny:{target.what}"

    def launch_spec(self, target, site, options, progress):
        program = ["tiny"] if target.in_container else [sys.executable, str(HERE / "server.py")]
        return LaunchSpec((*program, site.repository, site.host, str(site.ports["http"])))

    def layout(self, model, *, gpu):
        if any(spec.datatype != "INT32" for spec in (*model.inputs, *model.outputs)):
            raise Unsupported("tiny has only INT32.")
        return plain_files(model, self.name)

    def require_runtime(self, runtime, identity, spec, stack):
        if runtime != "python":
            raise Unsupported(f"tiny runs no {runtime} models.")

    def control(self, http, premises):
        return TinyControl(http)

    def survey(self, try_load, log):
        return Survey(on_gpu=False)

    def defects(self):
        return read_defects([HERE / "defects.toml"])
