"""TensorFlow Serving's REST API. Its specification is g3doc/api_rest.md."""

from __future__ import annotations

import json
from urllib.parse import quote

from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.http_codec import parse_json
from pytest_servecheck.protocols.messages import Document, ModelOrName, Reply, Request, name_of
from pytest_servecheck.protocols.tfserving.rest_codec import (
    decode_reply,
    encode_request,
    parse_reply,
)
from pytest_servecheck.protocols.tfserving.service import (
    ServingClient,
    is_label,
    signature_name,
    signatures_in,
)


def model_path(model: ModelOrName, version: str = "") -> str:
    path = f"/v1/models/{quote(name_of(model), safe='')}"
    kind = "labels" if is_label(version) else "versions"
    return f"{path}/{kind}/{quote(version, safe='')}" if version else path


class RestClient(ServingClient, HttpClient):
    """The transport "http-json" is the column form, and "http-rows" the row form."""

    def model_status(self, model: ModelOrName, version: str = "") -> Document:
        return self.get(model_path(model, version))

    def signature_defs(self, model: ModelOrName, version: str = "") -> Document:
        return self.get(f"{model_path(model, version)}/metadata")

    def send(self, request: Request, timeout_s: float | None = None) -> Reply:
        body = encode_request(request, rows=self.transport == "http-rows")
        return self.predict(request, json.dumps(body, ensure_ascii=False).encode(), timeout_s)

    def predict(self, request: Request, body: bytes, timeout_s: float | None = None) -> Reply:
        """Send any bytes as the body, to the model, version and signature of `request`."""
        path = f"{model_path(request.model, request.version)}:predict"
        headers = {"Content-Type": "application/json"}
        response = self.exchange("POST", path, body, headers, timeout_s)
        if not response.status.ok:
            return Reply(request, response.status, body=parse_json(response.body))
        # Asked each time: the model behind a name may have changed since the last request.
        signatures = signatures_in(self.signature_defs(request.model, request.version))
        try:
            if signature_name(request) not in signatures:
                raise ValueError(f"the model has no signature {signature_name(request)!r}")
            document = parse_reply(response.body)
            ports = signatures[signature_name(request)].outputs
            outputs = decode_reply(document, ports, rows=self.transport == "http-rows")
        except (ValueError, OverflowError, RecursionError) as fault:
            raise response.status.malformed(fault) from None
        # The API has no ids: a reply belongs to the call that it ends.
        return Reply(request, response.status, outputs, id=request.id or None, body=document)
