"""What MLServer says of itself and its repository."""

from __future__ import annotations

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.servers.base import Identity, IndexEntry
from pytest_servecheck.servers.packaged.control import RepositoryControl, body_of

# Its list of extensions is empty, so these come from its documentation.
_FEATURES = frozenset(
    {
        *("http-json", "grpc-typed", "grpc-raw"),
        *("model-control", "reload", "versions", "batching", "strict-readiness", "sklearn"),
    }
)


class MLServerControl(RepositoryControl):
    def identity(self) -> Identity:
        body = body_of(self._http.server_metadata(), dict)
        # The name is a setting. Only MLServer has this document.
        if body.get("name") != "mlserver" and not self._http.get("/v2/docs").status.ok:
            raise SetupError(
                f"The server calls itself {body.get('name')!r}, not 'mlserver'.",
                "Point the target at an MLServer.",
            )
        return Identity(str(body.get("version")), _FEATURES)

    def index(self) -> list[IndexEntry]:
        return [
            IndexEntry(*(entry.get(key) or "" for key in ("name", "version", "state", "reason")))
            for entry in body_of(self._http.post("/v2/repository/index", {}), list)
        ]
