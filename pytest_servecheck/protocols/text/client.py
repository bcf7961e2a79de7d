"""Calls of the OpenAI-style API. The other servers' client lends its connections and deadlines."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.protocols.client import Transport
from pytest_servecheck.protocols.http import HttpClient, Response
from pytest_servecheck.protocols.messages import (
    Document,
    Health,
    ModelOrName,
    Reply,
    Request,
    Status,
    name_of,
)
from pytest_servecheck.protocols.text.completions import Body, Completion
from pytest_servecheck.protocols.text.embeddings import Embeddings
from pytest_servecheck.protocols.text.events import EventReader

JSON = {"Content-Type": "application/json"}
_VERSION = "/v1"


class TextClient(HttpClient):
    """A URL with a path is the API's base, as OpenAI's own client takes it. Any other gets /v1."""

    def __init__(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> None:
        root = endpoint.base_path.removesuffix(_VERSION)
        # The routes of a server's own API lie beside it.
        self.prefix = "" if root and root == endpoint.base_path else _VERSION
        super().__init__(replace(endpoint, base_path=root), transport, timeout_s)

    @property
    def base_url(self) -> str:
        at = self.endpoint
        return f"http{'s' * at.tls}://{at.address}{at.base_path}{self.prefix}"

    def live(self) -> Health:
        """A server that wants a key is up, too."""
        status = self.server_metadata().status
        return Health(status.ok or status.code == "HTTP 401", status)

    def ready(self) -> Health:
        return self.live()

    def server_metadata(self) -> Document:
        return self.get(f"{self.prefix}/models")

    def model_ready(self, model: ModelOrName, version: str = "") -> Health:
        listing = self.server_metadata()
        entries = listing.body.get("data") if isinstance(listing.body, dict) else None
        listed = entries if isinstance(entries, list) else []
        # A server that tags its models adds this tag to a name that has none.
        names = (name_of(model), f"{name_of(model)}:latest")
        is_listed = any(isinstance(each, dict) and each.get("id") in names for each in listed)
        return Health(is_listed, listing.status)

    def send(self, request: Request, timeout_s: float | None = None) -> Reply:
        raise Unsupported("The server takes text, and no tensors. Use servecheck_serve.")

    def complete(
        self, body: Body, timeout_s: float | None = None, *, leave_early: bool = False
    ) -> Completion:
        """Returns an error too. With `leave_early`, it hangs up at a stream's first token."""
        path = f"{self.prefix}/{'completions' if 'prompt' in body else 'chat/completions'}"
        stream = _Stream(Completion(body, Status("HTTP 200", "ok", f"POST {path}")), leave_early)
        stream.began += self.endpoint.pace_s
        listen = stream.take if body.get("stream") else None
        response = self.exchange("POST", path, json.dumps(body).encode(), JSON, timeout_s, listen)
        answer = stream.answer
        answer.raw, answer.media_type = response.body, _media_type(response)
        if not response.status.ok:
            return replace(answer, status=response.status)
        with _reading(response.status):
            if not listen:
                answer.add(json.loads(response.body.decode()))
            if answer.status.ok and not answer.choices:
                raise ValueError(f"it has no choice: {response.body[:200]!r}")
        return answer

    def embed(self, body: Body, timeout_s: float | None = None) -> Embeddings:
        """Returns an error too."""
        path = f"{self.prefix}/embeddings"
        response = self.exchange("POST", path, json.dumps(body).encode(), JSON, timeout_s)
        answer = Embeddings(
            body, response.status, raw=response.body, media_type=_media_type(response)
        )
        if response.status.ok:
            with _reading(response.status):
                answer.add(json.loads(response.body.decode()))
        return answer


class _Stream:
    def __init__(self, answer: Completion, leave_early: bool) -> None:
        self.answer = answer
        self.began = time.perf_counter()
        self._leave_early = leave_early
        self._events = EventReader()

    def take(self, received: bytes) -> bool:
        """False to hang up."""
        answer = self.answer
        for data in self._events.feed(received):
            # A client reads no further.
            if answer.is_done or not answer.status.ok:
                break
            with _reading(answer.status):
                self._take_event(data.decode())
        has_begun = any(
            each.text or each.reasoning or each.calls for each in answer.choices.values()
        )
        if has_begun and answer.first_token_s is None:
            answer.first_token_s = time.perf_counter() - self.began
        return not (has_begun and self._leave_early)

    def _take_event(self, data: str) -> None:
        answer = self.answer
        if data == "[DONE]":
            answer.is_done = True
        elif error := (document := json.loads(data)).get("error"):
            answer.status = Status("error event", "server-error", answer.status.call, str(error))
        else:
            answer.add(document)


def _media_type(response: Response) -> str:
    return response.headers.get("Content-Type", "").partition(";")[0].strip()


@contextmanager
def _reading(status: Status) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise status.malformed(f"it has no {error}") from None
    except (AttributeError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise status.malformed(error) from None
