"""What the checks of TensorFlow Serving's own API share."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import pytest

from pytest_servecheck.conformance.support import rule
from pytest_servecheck.core.model import Model
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.client import Client, Transport
from pytest_servecheck.protocols.messages import Reply, Request
from pytest_servecheck.protocols.tfserving.grpc import PredictClient
from pytest_servecheck.protocols.tfserving.rest import RestClient
from pytest_servecheck.protocols.tfserving.service import API, ServingClient, versions_in

ISSUES = "https://github.com/tensorflow/serving/issues"

serving_rule = partial(rule, api=API)
over_both_forms = pytest.mark.parametrize("client", ["http-json", "http-rows"], indirect=True)


def post(server: Server, model: Model, body: Any) -> Reply:
    """Send bytes as they are and anything else as JSON, and read the reply in the body's form."""
    in_rows = isinstance(body, dict) and "instances" in body
    transport: Transport = "http-rows" if in_rows else "http-json"
    client = server.client(transport)
    assert isinstance(client, RestClient)
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return client.predict(Request(model.name, ()), content)


def grpc_client(server: Server) -> PredictClient:
    client = server.client("grpc-raw")
    assert isinstance(client, PredictClient)
    return client


def available_versions(client: Client, model: Model, version: str = "") -> list[int]:
    assert isinstance(client, ServingClient)
    versions = versions_in(client.model_status(model, version))
    return sorted(int(each.version) for each in versions if each.state == "AVAILABLE")
