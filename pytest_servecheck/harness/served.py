"""Get a text model served, and call it."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.text_model import Task, TextModel
from pytest_servecheck.harness.boot import ExitedAtStart
from pytest_servecheck.harness.own_stress import StressResult, stress_for_a_test
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.repository import stamps_of
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
from pytest_servecheck.protocols.text.client import TextClient
from pytest_servecheck.protocols.text.completions import Answer, Body, Completion
from pytest_servecheck.protocols.text.embeddings import Embeddings
from pytest_servecheck.stress.driver import Workload

_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


@dataclass(frozen=True)
class ServedModel:
    """A text model on a live server. `model` is the name that a request must give."""

    server: Server
    model: str

    @property
    def base_url(self) -> str:
        """As OpenAI's client takes it."""
        return self.client.base_url

    @property
    def headers(self) -> Mapping[str, str]:
        """Those of the settings, for a running server."""
        return self.server.endpoints["http"].headers

    @property
    def client(self) -> TextClient:
        client = self.server.client()
        assert isinstance(client, TextClient)
        return client

    def complete(self, body: Body, **more: Any) -> Completion:
        """Returns an error too."""
        return self.client.complete({**body, **more, "model": self.model})

    def embed(self, body: Body, **more: Any) -> Embeddings:
        """Returns an error too."""
        return self.client.embed({**body, **more, "model": self.model})

    def stress(
        self,
        bodies: Body | Sequence[Body],
        *,
        seconds: float = 2,
        requests: int = 0,
        callers: int | None = None,
        rate: float | None = None,
        max_errors: float = 0,
    ) -> StressResult:
        """Send the bodies round and round from many threads, as `Server.stress` does."""
        __tracebackhide__ = True
        listed = [bodies] if isinstance(bodies, Mapping) else list(bodies)
        if not (listed and all(isinstance(each, Mapping) for each in listed)):
            raise TypeError('stress() takes a body, such as {"prompt": "Hi"}, or a list of them.')

        def workload(count: int) -> Workload[Answer]:
            sending = self.workload(listed, count * self.client.timeout_s)
            return replace(sending, verify=_require_whole)

        asked = {"seconds": seconds, "callers": callers, "rate": rate, "max_errors": max_errors}
        return stress_for_a_test(self.server, workload, requests, **asked)

    def workload(self, bodies: Sequence[Body], timeout_s: float) -> Workload[Answer]:
        """It sends them round and round, and asks for generated text as a stream."""
        client = self.client

        def send(number: int) -> Answer:
            __tracebackhide__ = True
            body = {**bodies[number % len(bodies)], "model": self.model}
            if not body.keys() & {"messages", "prompt"}:
                return client.embed(body, timeout_s).require_ok()
            return client.complete({**body, **_STREAMED}, timeout_s).require_ok()

        return Workload(send, is_shed=lambda error: error.symptom in ("HTTP 429", "HTTP 503"))


def _require_whole(_: int, answer: Answer) -> None:
    """A stream that is cut off has had its status by then, and would count as a quick answer."""
    if isinstance(answer, Completion) and not answer.choice.finish_reason:
        raise CheckFailed("stream cut", "A stream ends with no reason.", evidence=answer.exchange)


def serve_from_zoo(pool: Pool, target: PlannedTarget, model: TextModel) -> ServedModel:
    __tracebackhide__ = True
    if target.how == "url":
        served = ServedModel(pool.shared(target), model.name)
        if not served.client.model_ready(model.name):
            raise NotRun(
                f"The server does not list {model.name}. Serve the files that `servecheck zoo` "
                "writes, or name a model of its own in [tool.servecheck.models.NAME]."
            )
        return served
    # The shared server starts with the generator, or loads what it is asked for.
    is_shared = model is GENERATOR or not target.kind.loads_at_start
    options = _options(target, model.name, target.kind.text_layout(model), model.task)
    return _serve(pool, target, None if is_shared else model.name, options)


def serve_files(
    pool: Pool,
    target: PlannedTarget,
    name: str,
    files: Files,
    task: Task,
    timeout_s: float | None = None,
) -> ServedModel:
    """One of the user's models, on a server of its own that has the release's defaults."""
    __tracebackhide__ = True
    # Servers read a colon, a slash or a comma in a name as more than text.
    plain = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).lstrip(".-")[:80] or "model"
    options = replace(_options(target, plain, files, task), release_defaults=True)
    options = replace(options, load_timeout_s=timeout_s or options.load_timeout_s)
    # A user's test may edit the files between two starts.
    return _serve(pool, target, (name, task, repr(stamps_of(files))), options)


def _options(target: PlannedTarget, name: str, files: Files, task: Task) -> StartOptions:
    return StartOptions(
        staged={name: files},
        load_at_start=(name,),
        load_timeout_s=target.settings.load_timeout,
        embeds=task == "embeddings",
    )


def _serve(
    pool: Pool, target: PlannedTarget, keeper: Hashable, options: StartOptions
) -> ServedModel:
    __tracebackhide__ = True
    [(name, files)], observed = options.staged.items(), "The model did not load."
    if not target.kind.loads_at_start:
        options = replace(options, staged={}, load_at_start=())
    # A test that has one model already gets another server for the next.
    is_second = bool(pool.in_use)
    if not is_second and (keeper is None or target not in pool.records):
        # If this start fails, that is no fault of the model's.
        pool.shared(target)
    try:
        server = (
            pool.start_own(target, options) if is_second else pool.kept(target, keeper, options)
        )
    except ExitedAtStart as error:
        symptom = "out of memory" if error.reason.out_of_memory else "load refused"
        cause = error.cause.partition("answered. ")[2]
        raise CheckFailed(symptom, observed, cause=cause, evidence=error.evidence) from None
    if not target.kind.loads_at_start:
        status = server.control.load(name, options.load_timeout_s, files)
        if not status.ok:
            raise CheckFailed("load refused", observed, evidence=str(status))
    return ServedModel(server, name)
