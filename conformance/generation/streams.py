"""A stream says what the plain reply says, in events that clients can follow."""

from __future__ import annotations

import json
from typing import Any

from pytest_servecheck.conformance.generation.support import (
    AS_THE_MODEL_IS,
    answer_to,
    asking,
    assert_counts,
)
from pytest_servecheck.conformance.generation.tools import TOOLS
from pytest_servecheck.conformance.support import cases, expect
from pytest_servecheck.conformance.text_support import (
    CHUNK,
    STREAM_OPTIONS,
    VLLM,
    is_honoured,
    text_rule,
)
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import (
    COUNTING,
    DIE,
    NEARLY_A_CALL,
    ONE_CALL,
    SPACES,
    SPLIT_UTF8,
    TWO_CALLS,
    Script,
)
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.protocols.text.completions import Completion


@text_rule("generation.stream-equals-plain", source=f"{CHUNK}; {VLLM}/28635; {VLLM}/47903")
@cases(
    "body",
    {
        "white-space": asking(SPACES),
        "stop-string": asking(COUNTING, stop=["o three H"]),
        "sampled": asking(DIE, seed=11, **AS_THE_MODEL_IS),
        "tool-call": asking(ONE_CALL, tools=TOOLS),
        "tool-calls": asking(TWO_CALLS, tools=TOOLS),
        "nearly-a-call": asking(NEARLY_A_CALL, tools=TOOLS),
    },
)
def test_stream_equals_plain(generator: ServedModel, body: dict[str, Any]) -> None:
    """A stream has the text, the tool calls and the finish reason of the plain reply."""
    if is_honoured(plain := generator.complete(body)):
        _assert_alike(plain, generator.complete(body, stream=True).require_ok())


@text_rule("generation.stream-cut", source=f"{CHUNK}; {VLLM}/47903")
@cases("script", {"text": COUNTING, "split-character": SPLIT_UTF8, "tool-call": ONE_CALL})
def test_stream_equals_plain_wherever_it_is_cut(generator: ServedModel, script: Script) -> None:
    """A stream equals the plain reply after whichever token the limit cuts the answer."""
    tools = {"tools": TOOLS} if script is ONE_CALL else {}
    failures: dict[str, CheckFailed] = {}

    for limit in range(1, len(script.pieces) + 2):
        body = asking(script, max_tokens=limit, **tools)
        try:
            if is_honoured(plain := generator.complete(body)):
                _assert_alike(plain, generator.complete(body, stream=True).require_ok())
        except NoReply:
            raise
        except CheckFailed as failure:
            failures[f"{failure.symptom} at token {limit}"] = failure

    for first in failures.values():
        # So that a gate sees a further cut fail, behind one that failed before.
        first.extent = dict.fromkeys(failures, 1.0)
        raise first


@text_rule("generation.stream-events", source=f"{CHUNK}; {STREAM_OPTIONS}")
@cases("limit", {"ended": 24, "cut": 3})
def test_stream_is_well_formed(generator: ServedModel, limit: int) -> None:
    """A stream is server-sent events with one id. It says once why it ends, and then `[DONE]`."""
    answer = answer_to(generator, COUNTING, max_tokens=limit, stream=True)

    parts = [choice for event in answer.documents for choice in event["choices"] or ()]
    ends = [place for place, choice in enumerate(parts) if choice.get("finish_reason")]
    late = [c for c in parts[min(ends, default=len(parts)) + 1 :] if c["delta"].get("content")]
    ids = {str(event.get("id")) for event in answer.documents}
    for holds, symptom, observed in (
        (answer.media_type == "text/event-stream", "wrong type", f"It is {answer.media_type!r}."),
        (answer.is_done, "no end", "No `data: [DONE]` ends it."),
        (len(ends) == 1, "wrong finish reason", f"{len(ends)} events have a finish_reason."),
        (not late, "text after the end", "Text follows the event that has the finish_reason."),
        (len(ids) == 1, "wrong id", f"Its events have {len(ids)} ids."),
    ):
        expect(holds, symptom, observed, answer.exchange)


@text_rule("generation.stream-usage", source=f"{STREAM_OPTIONS}; {VLLM}/8625")
@cases("settings", {"ended": {}, "cut": {"max_tokens": 3}, "stopped": {"stop": ["HALT"]}})
def test_stream_has_the_plain_usage(generator: ServedModel, settings: dict[str, Any]) -> None:
    """With `include_usage`, a stream ends with the token counts of the plain reply."""
    plain = answer_to(generator, COUNTING, **settings)

    options = {"stream": True, "stream_options": {"include_usage": True}}
    if is_honoured(streamed := generator.complete(plain.request, **options)):
        for key in ("prompt_tokens", "completion_tokens", "total_tokens"):
            assert_counts(streamed, key, plain.usage.get(key, -1))


def _assert_alike(plain: Completion, streamed: Completion) -> None:
    __tracebackhide__ = True
    evidence = f"{plain.exchange}\n{streamed.exchange}"
    for part, one, other in (
        ("tool calls", _calls(plain), _calls(streamed)),
        ("text", plain.text, streamed.text),
        ("finish reason", plain.choice.finish_reason, streamed.choice.finish_reason),
    ):
        # Around tool calls, a parser may drop the template's line feeds or keep them.
        is_padding = part == "text" and plain.choice.calls and not f"{one}{other}".strip()
        observed = f"The plain reply has the {part} {one!r}, and the stream {other!r}."
        expect(one == other or is_padding, f"other {part}", observed, evidence)


def _calls(answer: Completion) -> list[tuple[str, object]]:
    def value(arguments: str) -> object:
        try:
            return json.loads(arguments)
        except ValueError:
            return arguments

    return [(call.name, value(call.arguments)) for call in answer.choice.calls.values()]
