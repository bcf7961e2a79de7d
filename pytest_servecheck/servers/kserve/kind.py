"""KServe's model server, as the harness sees it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.launch import LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.target import Target
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.servers.base import Control, ServerAccess
from pytest_servecheck.servers.kserve import layout, repository
from pytest_servecheck.servers.kserve.control import KServeControl
from pytest_servecheck.servers.packaged.kind import PackagedServer, Release

_MAIN = Path(__file__).with_name("servecheck_main.py")
_SKLEARN_MODEL = "kserve/kserve:python/sklearnserver/sklearnserver/model.py"
_OUR_FOLDER = ".servecheck"
_PYTHONS = ("3.11", "3.12", "3.10")


class KServe(PackagedServer):
    name = "kserve"
    title = "KServe"
    folder = Path(__file__).parent
    # Metrics are on the HTTP port.
    ports = MappingProxyType({"http": 8080, "grpc": 8081})
    program = "python"
    official_image = "kserve/sklearnserver:v{release}"
    releases = (Release("0.20.0", _PYTHONS), Release("0.21.0", _PYTHONS))
    follows = (
        "kserve/",
        "https://github.com/kserve/",
        "triton-inference-server/server:docs/protocol/extension_binary_data.md",
        "triton-inference-server/server:docs/protocol/extension_model_repository.md",
    )
    adopts = MappingProxyType(dict.fromkeys(("model.files", "model.loads"), _SKLEARN_MODEL))

    layout = staticmethod(layout.layout)
    code_at_load = staticmethod(repository.code_at_load)
    find_models = staticmethod(repository.find_models)

    def launch_spec(
        self, target: Target, site: Site, options: StartOptions, progress: Progress
    ) -> LaunchSpec:
        spec = self.program_spec(target, options, progress)
        flags = (
            f"--model_dir={site.repository}",
            f"--servecheck_host={site.host}",
            *(f"--{protocol}_port={port}" for protocol, port in site.ports.items()),
            "--enable_grpc=true",
        )
        main = f"{site.repository}/{_OUR_FOLDER}/{_MAIN.name}"
        # The last use of a flag wins.
        command = (*spec.command, main, *target.settings.arguments, *options.arguments, *flags)
        # KServe's scikit-learn runtime comes in its image, and in no package.
        hosted = () if target.how == "release" else ("sklearn",)
        staged = {_OUR_FOLDER: {_MAIN.name: _MAIN}}
        return replace(spec, command=command, added_flags=flags, hosted=hosted, staged=staged)

    def control(self, http: HttpClient, access: ServerAccess) -> Control:
        return KServeControl(http)
