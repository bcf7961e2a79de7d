"""Sequences of requests: one that a user's test sends, and those that are open on a server."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.protocols.client import Client, Transport
from pytest_servecheck.protocols.grpc import GrpcClient
from pytest_servecheck.protocols.messages import (
    Inputs,
    NoReply,
    Parameters,
    Refused,
    Reply,
    Request,
)

if TYPE_CHECKING:
    from pytest_servecheck.harness.server import Server

_Answer = TypeVar("_Answer")
FIRST_ID = 2**30
# A request that waits for a slot is answered only once another sequence has ended.
_PATIENCE_S = 2


def new_sequence() -> int:
    """Drawn, so that it is no sequence that a running server's own clients have open."""
    return FIRST_ID + secrets.randbits(30)


class ModelSequence:
    """The requests of one sequence. The first starts it, and the one with `last` ends it."""

    def __init__(self, server: Server, model: str, version: str, id: int | str) -> None:
        self.id = id
        self._server, self._model, self._version = server, model, version
        self._has_started = self._has_ended = False
        # Sends the latest request that was answered, or else tried, once more as the last.
        self._ending: Callable[[], object] | None = None

    def infer(
        self,
        inputs: Inputs,
        *,
        last: bool = False,
        transport: Transport | None = None,
        outputs: Sequence[str] = (),
        parameters: Parameters | None = None,
        timeout_s: float | None = None,
    ) -> Reply:
        """Send the next request, and fail unless it is answered."""
        __tracebackhide__ = True
        call = partial(self._server.infer, transport=transport, outputs=outputs)
        return self._send(call, inputs, last, parameters, timeout_s)

    def stream(
        self,
        inputs: Inputs,
        *,
        last: bool = False,
        outputs: Sequence[str] = (),
        parameters: Parameters | None = None,
        timeout_s: float | None = None,
    ) -> list[Reply]:
        """The same for a model that streams its responses."""
        __tracebackhide__ = True
        call = partial(self._server.stream, outputs=outputs)
        return self._send(call, inputs, last, parameters, timeout_s)

    def __enter__(self) -> ModelSequence:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """An open sequence would hold its slot, and a later test's would seem to hang."""
        # After a hang or an interrupt, the server is stopped or withdrawn from in any case.
        if self._ending and not (self._has_ended or isinstance(error, NoReply | KeyboardInterrupt)):
            with suppress(Refused):
                self._ending()
        self._has_ended = True

    def _send(
        self,
        call: Callable[..., _Answer],
        inputs: Inputs,
        last: bool,
        parameters: Parameters | None,
        timeout_s: float | None,
    ) -> _Answer:
        __tracebackhide__ = True
        if self._has_ended:
            raise BadInput("The sequence has ended.", "Begin another with server.sequence().")
        send = partial(call, self._model, inputs, version=self._version, timeout_s=timeout_s)
        own = {**(parameters or {}), "sequence_id": self.id}
        ending = partial(send, parameters={**own, "sequence_end": True})
        if not self._has_started:
            self._ending = ending
        flags = {"sequence_start": not self._has_started, "sequence_end": last}
        answer = send(parameters={**own, **flags})
        self._has_started, self._has_ended, self._ending = True, last, ending
        return answer


class OpenSequences:
    """Ours on a running server.

    Each holds a slot that the server's own callers may need, and keeps its model from unloading.
    """

    def __init__(self) -> None:
        # The first request of each, by model, version and id.
        self._open: dict[tuple[str, str, object], tuple[Client, Request]] = {}
        self._under_way = 0
        self._changed = threading.Condition()
        self._is_ending = False

    @contextmanager
    def watch(self, client: Client, requests: Sequence[Request]) -> Iterator[None]:
        starts = {_key(each): (client, each) for each in requests if _has(each, "sequence_start")}
        with self._changed:
            if starts and self._is_ending:
                raise NotRun("The run has left the running server.")
            self._open.update(starts)
            self._under_way += len(starts)
        try:
            yield
        finally:
            with self._changed:
                self._under_way -= len(starts)
                self._changed.notify_all()
        with self._changed:
            for key, last in {_key(each): each for each in requests}.items():
                if _has(last, "sequence_end"):
                    self._open.pop(key, None)

    def end_all(self) -> None:
        with self._changed:
            self._is_ending = True
            # Else an end could overtake its start.
            self._changed.wait_for(lambda: not self._under_way, _PATIENCE_S)
            left, self._open = self._open, {}
        for client, first in left.values():
            ends = {**first.parameters, "sequence_start": False, "sequence_end": True}
            last = replace(first, parameters=ends)
            with suppress(CheckFailed):
                if isinstance(client, GrpcClient):
                    # A decoupled model takes nothing but a stream.
                    client.stream([last], expected=1)
                else:
                    client.send(last)


def _key(request: Request) -> tuple[str, str, object]:
    return request.model, request.version, request.parameters.get("sequence_id")


def _has(request: Request, flag: str) -> bool:
    return bool(request.parameters.get(flag))
