"""Call a model in the way that it needs: one request, a sequence, or a stream."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from pytest_servecheck.core.outcome import CheckFailed, Unsupported
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.harness.sequences import new_sequence
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.client import Client, Transport
from pytest_servecheck.protocols.messages import NoReply, Parameters, Reply, Request, WireTensor
from pytest_servecheck.protocols.parameters import reply_parameters
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.sequence_ids import sequence_of
from pytest_servecheck.user_models.tally import Tally


@dataclass(frozen=True, eq=False)
class Answer:
    inputs: Tensors
    # One, but for a sequence or a stream.
    responses: Sequence[Tensors]
    exchange: str
    # The model's version, where the server says which one answered.
    version: str = ""
    # Those of the first response and of its outputs, as `reply_parameters` gives them.
    parameters: Mapping[str, str] = field(default_factory=dict)


class Refusal(CheckFailed):
    """The server answered with an error. Its words and the inputs are what a cause is found in."""

    def __init__(self, reply: Reply, inputs: Tensors) -> None:
        code = reply.status.code
        super().__init__(code, f"A valid request got {code}.", evidence=reply.exchange)
        self.said = reply.status.message
        self.inputs = inputs
        self.is_server_error = reply.status.kind == "server-error"
        # Where no guess was answered: each one's refusal, and whether the names were guesses too.
        self.guesses: Sequence[Refusal] = ()
        self.is_undeclared = False


@dataclass(frozen=True)
class Caller:
    server: Server
    model: UserModel
    version: str
    signature: Signature
    tally: Tally | None = None
    # An answer says what was sent, and has its parameters. That takes time which load cannot spare.
    describes: bool = True

    @property
    def timeout_s(self) -> float:
        return self.model.settings.request_timeout or self.server.target.settings.request_timeout

    def __call__(
        self,
        inputs: Tensors,
        *,
        transport: Transport | None = None,
        outputs: Sequence[str] = (),
        steps: int = 2,
        extra_s: float = 0.0,
        sequence: int = 0,
        ends: bool = True,
    ) -> Answer:
        """Raises Refusal or NoReply. A sequence model gets `inputs` in each of `steps` requests."""
        __tracebackhide__ = True
        if self.signature.follows_id and not sequence:
            with sequence_of(inputs) as number:
                return self(
                    inputs,
                    transport=transport,
                    outputs=outputs,
                    steps=steps,
                    extra_s=extra_s,
                    sequence=number,
                    ends=ends,
                )
        requests = [
            Request.of(
                self.model.name,
                inputs,
                outputs=outputs,
                version=self.version,
                parameters={
                    **self.signature.parameters,
                    **self.model.settings.parameters,
                    **control,
                },
            )
            for control in self._controls(steps, sequence or new_sequence(), ends)
        ]
        requests = [replace(each, inputs=self._typed(each), null_is_nan=True) for each in requests]
        with self.tally.budget.request() if self.tally else nullcontext():
            if self.tally:
                self.tally.count_requests(self.model.name, len(requests))
            try:
                replies = self._send(requests, transport, self.timeout_s + extra_s)
            except NoReply as failure:
                sent = [f"sent      {tensor}" for tensor in requests[0].inputs]
                failure.evidence = "\n".join([failure.evidence, *sent])
                raise
            for reply in replies:
                if not reply.status.ok:
                    raise Refusal(reply, inputs)
        # A stream may end with a response that only says so.
        kept = [each.outputs for each in replies if each.outputs or not self.signature.decoupled]
        if self.tally:
            self.tally.count_answer(self.model.name, kept)
        if not self.describes:
            return Answer(inputs, kept, "")
        exchange = replies[0].exchange if replies else ""
        version = (replies and replies[0].model_version) or ""
        parameters = reply_parameters(replies[0].body) if replies else {}
        return Answer(inputs, kept, exchange, version, parameters)

    def _typed(self, request: Request) -> tuple[WireTensor, ...]:
        hint = self.signature.hint
        return tuple(
            replace(each, content_type=kind) if (kind := hint(each.name).content_type) else each
            for each in request.inputs
        )

    def _controls(self, steps: int, number: int, ends: bool) -> list[Parameters]:
        if self.signature.sequence_id is None:
            return [{}]
        sequence, last = self.signature.sequence_id(number), steps - 1 if ends else steps
        return [
            {"sequence_id": sequence, "sequence_start": n == 0, "sequence_end": n == last}
            for n in range(steps)
        ]

    def _send(
        self, requests: Sequence[Request], transport: Transport | None, timeout_s: float
    ) -> list[Reply]:
        if self.signature.decoupled:
            return self.server.send_streamed(requests, timeout_s)
        try:
            return self._send_over(self.server.client(transport), requests, timeout_s)
        except Unsupported:
            if transport:
                raise
        # The usual transport has no way to say this.
        return self._send_over(self.server.client("grpc-raw"), requests, timeout_s)

    def _send_over(
        self, client: Client, requests: Sequence[Request], timeout_s: float
    ) -> list[Reply]:
        replies = []
        for request in requests:
            replies.append(client.send(request, timeout_s))
            if not replies[-1].status.ok and request is not requests[-1]:
                # An open sequence would hold its slot, and the next one would seem to hang.
                with suppress(NoReply):
                    client.send(requests[-1], timeout_s)
                break
        return replies
