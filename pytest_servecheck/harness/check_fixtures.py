"""What a check can ask for by name, in pytest's thread and in a lane alike."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.client import Client, Transport


@dataclass(frozen=True)
class CheckFixtures:
    check: Check
    pool: Pool

    def rule_out(self, parameters: Mapping[str, Any]) -> None:
        """End a check that cannot run on its target, before any server is started for it."""
        models = [each for each in parameters.values() if isinstance(each, Model)]
        self.pool.rule_out(self.check.target, self.check.rule, models)
        if not self.check.is_allowed and self.check.rule.risk == "stress":
            raise NotRun('A running server gets no sustained load without allow = ["stress"].')
        if not self.check.is_allowed:
            raise NotRun(
                "A running server gets no loads and no malformed requests, unless its settings "
                'have allow = ["load", "malformed"].'
            )

    def server(self) -> Server:
        return self._fit(self.pool.shared(self.check.target))

    def start_server(self, options: StartOptions) -> Server:
        return self._fit(self.pool.start_own(self.check.target, options))

    def own_server(self) -> Server:
        return self.start_server(StartOptions())

    def client(self, transport: Transport) -> Client:
        return self.server().client(transport)

    def _fit(self, server: Server) -> Server:
        server.require(*self.check.rule.needs)
        return server
