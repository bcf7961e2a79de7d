"""MLServer, as the harness sees it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import Endpoint, LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.target import Target
from pytest_servecheck.protocols.client import Client, Transport
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.servers.base import Control, ServerAccess
from pytest_servecheck.servers.mlserver import layout, repository, settings
from pytest_servecheck.servers.mlserver.client import MLServerGrpcClient
from pytest_servecheck.servers.mlserver.control import MLServerControl
from pytest_servecheck.servers.packaged.kind import PackagedServer, Release

# Seldon's images, and those from `mlserver build`, start the server on the folder that it names.
_MODELS_VARIABLE = "MLSERVER_MODELS_DIR"
_REPOSITORY = "SeldonIO/MLServer"
_MODEL_SETTINGS = f"{_REPOSITORY}:docs/reference/model-settings.md"
_BATCHING_RULES = (
    "batching.own-rows",
    "batching.merges",
    "batching.queue-delay",
    "batching.mixed-lengths",
)
_RELOAD_RULES = ("lifecycle.reload-under-traffic", "lifecycle.failed-reload")


class MLServer(PackagedServer):
    name = "mlserver"
    title = "MLServer"
    folder = Path(__file__).parent
    ports = MappingProxyType({"http": 8080, "grpc": 8081, "metrics": 8082})
    program = "mlserver"
    official_image = "seldonio/mlserver:{release}"
    releases = (Release("1.6.1", ("3.10", "3.11")), Release("1.7.1", ("3.10", "3.11", "3.12")))
    follows = (
        "kserve/open-inference-protocol:",
        f"{_REPOSITORY}:",
        f"https://github.com/{_REPOSITORY}/",
        # Its docs/examples/model-repository/README.md claims full compatibility with this.
        "triton-inference-server/server:docs/protocol/extension_model_repository.md",
    )
    adopts = MappingProxyType(
        {
            **dict.fromkeys(_BATCHING_RULES, f"{_REPOSITORY}:docs/user-guide/adaptive-batching.md"),
            **dict.fromkeys(_RELOAD_RULES, f"{_REPOSITORY}:mlserver/registry.py, _reload_model"),
            **dict.fromkeys(("model.files", "model.loads", "model.as-declared"), _MODEL_SETTINGS),
        }
    )

    own_packages = ("mlserver-sklearn", *repository.runtimes_among(repository.RUNTIMES))

    layout = staticmethod(layout.layout)
    code_at_load = staticmethod(repository.code_at_load)
    find_models = staticmethod(repository.find_models)

    def expand(self, target: Target) -> list[Target]:
        if target.how != "url" and target.settings.arguments:
            raise BadInput(
                f"{target.spec} has the setting 'arguments', and MLServer takes none.",
                "Give MLSERVER_* variables in 'env', and another server's arguments in its target.",
            )
        return super().expand(target)

    def plugins(self, target: Target, options: StartOptions) -> list[str]:
        models = target.settings.model_repository if options.release_defaults else None
        named = repository.runtimes_named(models) if isinstance(models, Path) else []
        return [*named, *repository.runtimes_among(target.settings.skip_requirements)]

    def launch_spec(
        self, target: Target, site: Site, options: StartOptions, progress: Progress
    ) -> LaunchSpec:
        models = target.settings.model_repository if options.release_defaults else None
        theirs: dict[str, str] = {}
        staged: dict[str, Files] = {}
        if isinstance(models, Path):
            theirs = settings.users_variables(models)
            staged["."] = repository.shared_files(models)
        spec = self.program_spec(target, options, progress, self.plugins(target, options))
        ours = settings.our_variables(site, in_container=target.in_container)
        command = (*spec.command, "start", site.repository, *options.arguments)
        if target.in_container and _MODELS_VARIABLE in site.env:
            # The image's own command first activates the environment that it was built with.
            command, ours[_MODELS_VARIABLE] = (), site.repository
        env = settings.overriding({**spec.env, **theirs}, ours, site.env)
        added = tuple(f"{name}={value}" for name, value in ours.items())
        return replace(spec, command=command, env=env, added_flags=added, staged=staged)

    def client(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> Client:
        make = HttpClient if transport.startswith("http") else MLServerGrpcClient
        return make(endpoint, transport, timeout_s)

    def control(self, http: HttpClient, access: ServerAccess) -> Control:
        return MLServerControl(http, access)

    def why_transports_differ(self, signature: Signature) -> tuple[str, str]:
        untyped = [
            spec.name
            for spec in signature.inputs
            if spec.datatype == "BYTES"
            and not signature.hint(spec.name).content_type
            and not signature.input_parameters.get(spec.name, {}).get("content_type")
        ]
        if not untyped:
            return "", ""
        return (
            f"Likely {', '.join(untyped)} reaches the code as str over REST, and as bytes over "
            "gRPC, since it has no content type.",
            'Give it "parameters": {"content_type": "str"} in model-settings.json, and read it '
            "with self.decode.",
        )
