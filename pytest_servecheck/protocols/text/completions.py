"""A generated answer, read alike from a plain reply and from the events of a stream."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pytest_servecheck.core.text import shorten
from pytest_servecheck.protocols.messages import Refused, Status

Body = Mapping[str, Any]
_Value = TypeVar("_Value")
_Self = TypeVar("_Self", bound="Answer")


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float
    # The likeliest tokens at its place, with their logprobs.
    top: Mapping[str, float]


@dataclass
class ToolCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Choice:
    text: str = ""
    # What a server has split off the text as the model's thinking.
    reasoning: str = ""
    finish_reason: str | None = None
    # By their index.
    calls: dict[int, ToolCall] = field(default_factory=dict)
    # Empty where the reply has no logprobs.
    tokens: list[Token] = field(default_factory=list)


@dataclass
class Answer:
    """What generation and embeddings share."""

    request: Body
    status: Status
    # The reply as it came: one document, or each event of a stream.
    documents: list[Any] = field(default_factory=list)
    usage: Mapping[str, int] = field(default_factory=dict)
    raw: bytes = b""
    media_type: str = ""

    @property
    def exchange(self) -> str:
        sent = {key: value for key, value in self.request.items() if key != "model"}
        lines = [str(self.status), f"sent      {shorten(json.dumps(sent, ensure_ascii=False))}"]
        return "\n".join([*lines, *(f"received  {shorten(each)}" for each in self._received())])

    def require_ok(self: _Self) -> _Self:
        __tracebackhide__ = True
        if not self.status.ok:
            code = self.status.code
            raise Refused(code, f"A valid request got {code}.", evidence=self.exchange)
        return self

    def _received(self) -> list[str]:
        return []

    def _note(self, document: Any) -> None:
        self.documents.append(document)
        if usage := typed(document, dict).get("usage"):
            self.usage = {key: n for key, n in typed(usage, dict).items() if type(n) is int}


@dataclass
class Completion(Answer):
    choices: dict[int, Choice] = field(default_factory=dict)
    # Of a stream: whether `[DONE]` ended it.
    is_done: bool = False
    # Of a stream: the seconds from the request to the first event that held some of the answer.
    first_token_s: float | None = None

    @property
    def choice(self) -> Choice:
        return self.choices[min(self.choices)]

    @property
    def text(self) -> str:
        return self.choice.text

    def add(self, document: Any) -> None:
        """Raises LookupError, TypeError or ValueError for one that the API does not allow."""
        self._note(document)
        for place, given in enumerate(typed(document["choices"] or [], list)):
            index = typed(typed(given, dict).get("index", place), int)
            _extend(self.choices.setdefault(index, Choice()), given)

    def _received(self) -> list[str]:
        return [
            " ".join([repr(each.text), *map(str, each.calls.values()), f"({each.finish_reason})"])
            for each in self.choices.values()
        ]


def typed(value: object, kind: type[_Value]) -> _Value:
    if not isinstance(value, kind):
        raise TypeError(f"{shorten(repr(value), 80)} stands where a {kind.__name__} belongs")
    return value


def _extend(choice: Choice, given: dict[str, Any]) -> None:
    part = typed(given.get("message") or given.get("delta") or {}, dict)
    choice.text += typed(part.get("content") or given.get("text") or "", str)
    choice.reasoning += typed(part.get("reasoning_content") or part.get("reasoning") or "", str)
    if reason := given.get("finish_reason"):
        choice.finish_reason = typed(reason, str)
    for place, piece in enumerate(typed(part.get("tool_calls") or [], list)):
        # As clients do: the pieces of a stream are joined by their index.
        index = typed(typed(piece, dict)["index"], int) if "delta" in given else place
        call = choice.calls.setdefault(index, ToolCall())
        function = typed(typed(piece, dict).get("function") or {}, dict)
        call.id = call.id or typed(piece.get("id") or "", str)
        call.name += typed(function.get("name") or "", str)
        call.arguments += typed(function.get("arguments") or "", str)
    choice.tokens += _tokens(typed(given.get("logprobs") or {}, dict))


def _tokens(logprobs: dict[str, Any]) -> Sequence[Token]:
    if logprobs.get("tokens"):
        # The older form, of /v1/completions.
        tops = logprobs.get("top_logprobs") or [{}] * len(logprobs["tokens"])
        return [
            Token(typed(text, str), _logprob(own), {k: _logprob(top[k]) for k in top or {}})
            for text, own, top in zip(
                logprobs["tokens"], logprobs["token_logprobs"], tops, strict=True
            )
        ]
    return [
        Token(
            typed(each["token"], str),
            _logprob(each["logprob"]),
            # Parts of characters may be spelt alike. The likeliest is kept.
            {
                typed(other["token"], str): _logprob(other["logprob"])
                for other in reversed(each.get("top_logprobs") or [])
            },
        )
        for each in typed(logprobs.get("content") or [], list)
    ]


def _logprob(value: Any) -> float:
    """JSON has no -inf or NaN, so some servers write null. The API's own floor is -9999."""
    return -9999.0 if value is None else float(value)
