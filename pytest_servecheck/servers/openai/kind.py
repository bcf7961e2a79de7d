"""A server that is known only by its API."""

from __future__ import annotations

from pathlib import Path
from types import MappingProxyType

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.launch import LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.target import Target
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.servers.text.kind import UNKNOWN, TextServer

_ONLY_BY_URL = BadInput(
    "`openai` stands for any running server of that API, so servecheck cannot start it.",
    "Write openai+url:http://HOST:PORT/v1.",
)


class OpenAiStyle(TextServer):
    name = "openai"
    folder = Path(__file__).parent
    ports = MappingProxyType({"http": 8000})

    def expand(self, target: Target) -> list[Target]:
        if target.how != "url":
            raise _ONLY_BY_URL
        return [target]

    def version_of(self, http: HttpClient, target: Target) -> str:
        return UNKNOWN

    def launch_spec(
        self, target: Target, site: Site, options: StartOptions, progress: Progress
    ) -> LaunchSpec:
        raise _ONLY_BY_URL
