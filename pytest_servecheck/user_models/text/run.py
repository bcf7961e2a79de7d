"""One of the user's text models on one target: its server, its requests and its answers."""

from __future__ import annotations

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import numpy as np

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.progress import current_work
from pytest_servecheck.core.text_model import Task
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.served import ServedModel, serve_files
from pytest_servecheck.harness.stress_run import StressRun
from pytest_servecheck.protocols.text.completions import Answer, Body, Completion
from pytest_servecheck.protocols.text.embeddings import Embeddings
from pytest_servecheck.report.text_log import Exchange, Step
from pytest_servecheck.user_models.budget import Budget
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.signature import bad_setting
from pytest_servecheck.user_models.text.probes import probes
from pytest_servecheck.user_models.text.samples import read_samples

# Answers part after a few tokens in any case, and what follows cannot be compared.
_TOKENS, _MOST_TOKENS_OF_A_SAMPLE = 12, 64
_LIKELIEST = 5
# These would make a sample's answer random, or change its form.
_OURS_TO_SET = {"model", "stream", "stream_options", "n", "logprobs", "top_logprobs", "seed"}
_OURS_TO_SET |= {"max_tokens", "max_completion_tokens", "encoding_format", "temperature"}
# Some servers spell a special token out, and others give it as no text.
_SPECIAL = re.compile(r"<\|[^|]+\|>|</s>|<end_of_turn>|<eos>")
_FOR_TENSORS = ("inputs", "outputs", "depends_on", "random", "mixes_rows", "max_batch")


class TextRun:
    def __init__(self, pool: Pool, target: PlannedTarget, model: UserModel) -> None:
        self.target, self.model, self.settings = target, model, model.settings
        is_embedder = (self.settings.task or model.runtime) == "embeddings"
        self.task: Task = "embeddings" if is_embedder else "generation"
        self.load_seconds: float | None = None
        # Why the later checks cannot run, once one has failed for it.
        self.obstacle = ""
        # Of the current check: its requests by kind, and how many answers were new.
        self.requests = Counter[str]()
        self.new_answers = 0
        self.has_answered = False
        # Its load is sent once, and several checks judge it.
        self.stress: StressRun | None = None
        self.budget = Budget()
        self._pool = pool
        self._is_spent = False
        self._served: ServedModel | None = None
        self._gives_logprobs = True
        self._answers: set[int] = set()
        self._counting = threading.Lock()
        self._work = current_work()

    def begin_check(self) -> None:
        self._served, self.requests, self.new_answers = None, Counter(), 0
        self._work = current_work()

    def require(self, task: Task) -> None:
        if task != self.task:
            raise Unsupported(f"The rule is about {task}, and the model is for {self.task}.")

    def serve(self) -> ServedModel:
        """The first check that cannot get the model loaded fails, and later ones do not run."""
        __tracebackhide__ = True
        if self.obstacle:
            raise NotRun(self.obstacle)
        if self._is_spent:
            self.stop()
        if self._served is None:
            try:
                self._served = self._load()
            except CheckFailed:
                self.obstacle = f"{self.model.name} did not load; its first failed check says why."
                raise
        return self._served

    def stop(self) -> None:
        """The next call starts its server anew."""
        self._served, self._is_spent = None, False
        if self.target.how != "url":
            self._pool.release()

    def restart(self) -> None:
        """The same, but the server stays up until then, for the current check's result."""
        self._is_spent = True

    def own_requests(self, count: int) -> list[Exchange]:
        """From all over the list, so that short and long ones are among them."""
        ours = list(probes(self.task))
        return ours[:: -(-len(ours) // count)]

    def samples(self) -> Iterator[Exchange]:
        return read_samples(self.settings, self.task)

    def samples_to_send(self) -> Iterator[Exchange]:
        """They are counted first, for the time that is left."""
        self._work.expect(requests=sum(1 for _ in self.samples()))
        yield from self.samples()

    def few_requests(self, count: int) -> list[Exchange]:
        """For the costly checks: the first samples, and ours."""
        samples = list(islice(self.samples(), count // 2))
        return [*samples, *self.own_requests(count - len(samples))]

    def body_of(self, request: Exchange) -> dict[str, Any]:
        """Greedy and short, with what else the sample and the settings say."""
        given = {**request.request, **self.settings.parameters}
        body = {key: value for key, value in given.items() if key not in _OURS_TO_SET}
        if self.task == "embeddings":
            return body
        own = given.get("max_completion_tokens") or given.get("max_tokens")
        limit = min(own, _MOST_TOKENS_OF_A_SAMPLE) if isinstance(own, int) and own > 0 else _TOKENS
        return {**body, "temperature": 0, "max_tokens": limit}

    def complete(self, body: Body, kind: str = "generated") -> Completion:
        served = self.serve()
        with self._spending(kind):
            answer = served.client.complete({**body, "model": served.model}, self._timeout_s)
        self._count(kind, answer, answer.text if answer.choices else "")
        return answer

    def embed(self, body: Body, kind: str = "generated") -> Embeddings:
        served = self.serve()
        with self._spending(kind):
            answer = served.client.embed({**body, "model": served.model}, self._timeout_s)
        self._count(kind, answer, b"".join(each.round(3).tobytes() for each in answer.vectors))
        return answer

    def ask(self, request: Exchange) -> Exchange:
        """The request with its answer. Fails unless it gets one."""
        __tracebackhide__ = True
        body, kind = self.body_of(request), "from samples" if request.is_sample else "generated"
        answer: Answer
        if self.task == "embeddings":
            answer = self.embed(body, kind).require_ok()
            found = _of_embeddings(answer)
        else:
            answer = self._complete_with_logprobs(body, kind).require_ok()
            found = _of_completion(answer)
        found["prompt_tokens"] = answer.usage.get("prompt_tokens") or None
        return Exchange(
            origin=request.origin, is_sample=request.is_sample, request=request.request, **found
        )

    @property
    def _timeout_s(self) -> float | None:
        return self.settings.request_timeout

    def _spending(self, kind: str) -> AbstractContextManager[None]:
        return nullcontext() if kind == "from samples" else self.budget.request()

    def _load(self) -> ServedModel:
        __tracebackhide__ = True
        if keys := [key for key in _FOR_TENSORS if key in self.settings.model_fields_set]:
            observed = f"The setting {keys[0].replace('_', '-')!r} is about tensors."
            raise bad_setting(observed, "Take it out of this text model's table.")
        if self.target.how == "url":
            return ServedModel(self._pool.shared(self.target), self.model.name)
        if self.target not in self._pool.records:
            # So that an installation does not count as the model's load.
            self._pool.shared(self.target)
            self._pool.release()
        began, model = time.monotonic(), self.model
        try:
            served = serve_files(
                self._pool,
                self.target,
                model.name,
                model.files,
                self.task,
                self.settings.load_timeout,
            )
        except BadInput as error:
            raise CheckFailed("load refused", error.cause, fix=error.fix) from None
        self.load_seconds = self.load_seconds or time.monotonic() - began
        return served

    def _complete_with_logprobs(self, body: Body, kind: str) -> Completion:
        if not self._gives_logprobs:
            return self.complete(body, kind)
        wish = (
            {"logprobs": _LIKELIEST}
            if "prompt" in body
            else {"logprobs": True, "top_logprobs": _LIKELIEST}
        )
        answer = self.complete({**body, **wish}, kind)
        if answer.status.kind == "client-error" and (plain := self.complete(body, kind)).status.ok:
            # A server may refuse them only beside tools, or only for a bare prompt.
            self._gives_logprobs = "tools" in body or "prompt" in body
            return plain
        return answer

    def _count(self, kind: str, answer: Answer, content: str | bytes) -> None:
        self._work.count_requests()
        with self._counting:
            self.requests[kind] += 1
            self.has_answered |= answer.status.ok
            # The count only shows that answers differ, so it need not go on for ever.
            if (
                answer.status.ok
                and hash(content) not in self._answers
                and len(self._answers) < 10_000
            ):
                self._answers.add(hash(content))
                self.new_answers += 1


def _of_embeddings(answer: Embeddings) -> dict[str, Any]:
    __tracebackhide__ = True
    given = answer.request["input"]
    count = len(given) if isinstance(given, list) and not isinstance(given[0], int) else 1
    if len(answer.vectors) != count:
        observed = f"The reply has {len(answer.vectors)} embeddings of {count} texts."
        raise CheckFailed("wrong number of vectors", observed, evidence=answer.exchange)
    if not all(np.isfinite(each).all() and each.any() for each in answer.vectors):
        observed = "An embedding is all zeros, or has a value that is not finite."
        raise CheckFailed("no embedding", observed, evidence=answer.exchange)
    return {"embeddings": [[float(f"{v:.7g}") for v in each] for each in answer.vectors]}


def _of_completion(answer: Completion) -> dict[str, Any]:
    def spelt(token: str) -> str:
        return "" if _SPECIAL.fullmatch(token) else _whole(token)

    steps = [
        Step(
            token=spelt(each.text),
            # Of two that are spelt alike, the likelier comes last and stays.
            top={
                spelt(text): value for text, value in sorted(each.top.items(), key=lambda p: p[1])
            },
        )
        for each in answer.choice.tokens
    ]
    return {"answer": _whole(summary_of(answer)), "steps": steps}


def summary_of(answer: Completion) -> str:
    """All that a caller gets, but for the ids of tool calls, which are random."""
    choice = answer.choice
    thought = f"<thinking>{choice.reasoning}</thinking>" * bool(choice.reasoning)
    calls = "".join(
        f" <call {each.name} {_tidy(each.arguments)}>" for each in choice.calls.values()
    )
    return f"{thought}{choice.text}{calls} <{choice.finish_reason}>"


def _tidy(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True, ensure_ascii=False)
    except ValueError:
        return arguments


def _whole(text: str) -> str:
    """JSON can spell half of a surrogate pair, which cannot be saved."""
    return text.encode(errors="replace").decode()
