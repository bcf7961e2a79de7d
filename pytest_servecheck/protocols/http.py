"""The Open Inference Protocol over HTTP."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from http.client import HTTPException, LineTooLong
from typing import IO, Any
from urllib.parse import quote

import urllib3

from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.protocols.client import (
    MAX_REPLY_BYTES,
    Client,
    Transport,
    connection_lost,
    hang,
    too_large,
)
from pytest_servecheck.protocols.http_codec import (
    HEADER_LENGTH,
    decode_reply,
    encode_request,
    parse_json,
)
from pytest_servecheck.protocols.http_pool import connection_pool
from pytest_servecheck.protocols.messages import (
    Document,
    Health,
    ModelOrName,
    Reply,
    Request,
    Status,
    name_of,
)


@dataclass(frozen=True)
class Response:
    status: Status
    headers: Mapping[str, str]
    body: bytes


def url_segment(name: str) -> str:
    """Escapes only what must be, since a server may not undo it."""
    return quote(name, safe="@:+=,")


def model_path(model: ModelOrName, version: str = "") -> str:
    path = f"/v2/models/{url_segment(name_of(model))}"
    return f"{path}/versions/{quote(version, safe='')}" if version else path


class HttpClient(Client):
    """Goes straight to the endpoint: it uses no proxy, follows no redirect and never retries."""

    def __init__(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> None:
        super().__init__(endpoint, transport, timeout_s)
        self._pool = connection_pool(endpoint)

    def live(self) -> Health:
        return self._health("/v2/health/live")

    def ready(self) -> Health:
        return self._health("/v2/health/ready")

    def model_ready(self, model: ModelOrName, version: str = "") -> Health:
        return self._health(f"{model_path(model, version)}/ready")

    def server_metadata(self) -> Document:
        return self.get("/v2")

    def model_metadata(self, model: ModelOrName, version: str = "") -> Document:
        return self.get(model_path(model, version))

    def send(self, request: Request, timeout_s: float | None = None) -> Reply:
        body, headers = encode_request(request, binary=self.transport == "http-binary")
        path = f"{model_path(request.model, request.version)}/infer"
        with self.watch([request]):
            response = self.exchange("POST", path, body, headers, timeout_s)
        if not response.status.ok:
            return Reply(request, response.status, body=parse_json(response.body))
        try:
            document, outputs = decode_reply(
                response.body, response.headers.get(HEADER_LENGTH), null_is_nan=request.null_is_nan
            )
        except (ValueError, OverflowError, RecursionError) as fault:
            raise response.status.malformed(fault) from None
        fields = [document.get(key) for key in ("model_name", "model_version", "id")]
        return Reply(request, response.status, outputs, fields[0], fields[1], fields[2], document)

    def get(self, path: str) -> Document:
        response = self.exchange("GET", path)
        return Document(response.status, parse_json(response.body))

    def post(self, path: str, document: Any, timeout_s: float | None = None) -> Document:
        headers = {"Content-Type": "application/json"}
        response = self.exchange("POST", path, json.dumps(document).encode(), headers, timeout_s)
        return Document(response.status, parse_json(response.body))

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
        listen: Callable[[bytes], bool] | None = None,
    ) -> Response:
        """Send any bytes to any path. `listen` gets a reply as it comes, and hangs up by False."""
        call = f"{method} {path}"
        timeout_s = self._begin_call(timeout_s)
        try:
            response = self._pool.urlopen(
                method,
                self.endpoint.base_path + path,
                body,
                {**self.endpoint.headers, **(headers or {})},
                retries=False,
                redirect=False,
                timeout=urllib3.Timeout(total=timeout_s),
                preload_content=False,
                # No compression was asked for, and a small reply could unpack to any size.
                decode_content=False,
            )
            content = _read(response, call, listen if response.status == 200 else None)
        except urllib3.exceptions.NewConnectionError as error:
            # urllib3 counts this as a time-out, which it is not.
            raise connection_lost(call, error.__cause__ or error) from None
        except (urllib3.exceptions.TimeoutError, TimeoutError):
            raise hang(call, timeout_s) from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # urllib3 wraps a time-out in sending as an aborted connection.
            if isinstance(error.__context__, TimeoutError):
                raise hang(call, timeout_s) from None
            if _has_huge_headers(error.__context__):
                raise too_large(call, "100 headers of 64 KiB each") from None
            raise connection_lost(call, error) from None
        return Response(_status(call, response.status, content), response.headers, content)

    def close(self) -> None:
        self._pool.close()

    def _health(self, path: str) -> Health:
        status = self.exchange("GET", path).status
        return Health(status.ok, status)


def _has_huge_headers(error: BaseException | None) -> bool:
    """The limits are those of Python's own client, which has no type for the second."""
    is_too_many = type(error) is HTTPException and "headers" in str(error)
    return isinstance(error, LineTooLong) or is_too_many


def _read(
    response: urllib3.BaseHTTPResponse, call: str, listen: Callable[[bytes], bool] | None
) -> bytes:
    content = bytearray()
    try:
        # An announced length is refused before any of it is read.
        while len(content) + (response.length_remaining or 0) <= MAX_REPLY_BYTES:
            if not (chunk := response.read1(2**20)):
                response.release_conn()
                return bytes(content)
            content += chunk
            if listen and not listen(chunk):
                response.close()
                return bytes(content)
        raise too_large(call)
    except BaseException:
        response.close()
        raise


def _status(call: str, code: int, content: bytes) -> Status:
    status = Status(f"HTTP {code}", "ok", call)
    if code == 200:
        return status
    document = parse_json(content)
    said = document.get("error") if isinstance(document, dict) else None
    return replace(
        status,
        kind="client-error" if 400 <= code < 500 else "server-error",
        message=said if isinstance(said, str) else content[:4096].decode(errors="replace"),
    )
