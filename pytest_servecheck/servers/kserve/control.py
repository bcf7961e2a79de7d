"""What KServe says of itself and its models."""

from __future__ import annotations

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.servers.base import Identity, IndexEntry
from pytest_servecheck.servers.packaged.control import RepositoryControl, body_of

# It has no versions, and its batcher is a sidecar. What a reload does is left to the runtime.
_FEATURES = frozenset(
    {"http-json", "http-binary", "grpc-typed", "grpc-raw", "model-control", "sklearn"}
)


class KServeControl(RepositoryControl):
    def identity(self) -> Identity:
        body = body_of(self._http.server_metadata(), dict)
        if body.get("name") != "kserve":
            raise SetupError(
                f"The server calls itself {body.get('name')!r}, not 'kserve'.",
                "Name the server that runs the model: KServe also deploys Triton and MLServer.",
            )
        return Identity(str(body.get("version")), _FEATURES)

    def index(self) -> list[IndexEntry]:
        """It has no index, only a list of the models that it has registered."""
        return [
            IndexEntry(name, "", "READY" if self._http.model_ready(name) else "UNAVAILABLE", "")
            for name in body_of(self._http.get("/v2/models"), dict).get("models", ())
        ]
