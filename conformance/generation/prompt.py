"""The model gets the prompt that its template makes of the request, whole."""

from __future__ import annotations

from typing import Any

from pytest_servecheck.conformance.generation.support import (
    asking,
    assert_counts,
    assert_says,
    plain_and_streamed,
    said,
)
from pytest_servecheck.conformance.support import cases
from pytest_servecheck.conformance.text_support import (
    MESSAGES,
    OLLAMA,
    USAGE,
    VLLM,
    is_honoured,
    text_rule,
)
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
from pytest_servecheck.model_zoo.scripted_llama.scripts import COUNTING
from pytest_servecheck.model_zoo.scripted_llama.vocabulary import prompt_tokens
from pytest_servecheck.protocols.text.completions import Completion

_CUE, _GO_ON = COUNTING.cue, said("user", "Go on.")
_CALL = {"id": "call00001", "type": "function", "function": {"name": "look", "arguments": "{}"}}
_Messages = list[dict[str, Any]]
# A server may allow twice the context that the model was trained for.
_TOO_MANY = 2 * GENERATOR.context + 200


def _filler(tokens: int) -> str:
    return "0123456789" * (tokens // 10)


@text_rule("generation.prompt-tokens", source=f"{USAGE}; {OLLAMA}/8982")
@cases(
    "messages",
    {
        "user": [_GO_ON],
        "system": [said("system", "Be brief."), _GO_ON],
        "turns": [said("user", "Hello."), said("assistant", "Good day."), _GO_ON],
        "unicode": [said("user", "Zürich 茶 🍵")],
        "white-space": [said("user", "  a\n\n\tb \n")],
        "markup": [said("user", '{{ x }} <b> & "c" \\n')],
    },
)
def test_prompt_has_the_templates_tokens(generator: ServedModel, messages: _Messages) -> None:
    """A chat's prompt has just the tokens of the model's template, with one BOS."""
    answer = generator.complete(asking(COUNTING, messages=messages)).require_ok()

    _assert_prompt_is(answer, prompt_tokens(messages))


@text_rule("generation.bare-prompt-tokens", source=f"{USAGE}; {VLLM}/9519")
def test_bare_prompt_gets_one_bos(generator: ServedModel) -> None:
    """A bare prompt gets one BOS, and no template."""
    answer = generator.complete({"prompt": "Go on.", "max_tokens": 1}).require_ok()

    _assert_prompt_is(answer, prompt_tokens("Go on."))


@text_rule("generation.roles", source=MESSAGES)
@cases(
    "messages",
    {
        "system": [said("system", _CUE), _GO_ON],
        "later-system": [_GO_ON, said("assistant", "Yes."), said("system", _CUE), _GO_ON],
        "earlier-user": [said("user", _CUE), said("assistant", "Yes."), _GO_ON],
        "assistant": [_GO_ON, said("assistant", _CUE), _GO_ON],
        "developer": [said("developer", _CUE), _GO_ON],
        "tool": [
            _GO_ON,
            {**said("assistant", ""), "tool_calls": [_CALL]},
            {**said("tool", _CUE), "tool_call_id": _CALL["id"]},
        ],
    },
)
def test_each_role_reaches_the_model(generator: ServedModel, messages: _Messages) -> None:
    """A message of each role reaches the model, or the request is refused."""
    if is_honoured(answer := generator.complete(asking(COUNTING, messages=messages))):
        assert_says(answer, COUNTING.text)


@text_rule("generation.content-parts", source=MESSAGES)
@cases("parts", {"first": [_CUE, "Go on."], "last": ["Go on.", _CUE]})
def test_each_part_reaches_the_model(generator: ServedModel, parts: list[str]) -> None:
    """Each text part of a message reaches the model, or the request is refused."""
    messages = [said("user", [{"type": "text", "text": text} for text in parts])]

    if is_honoured(answer := generator.complete(asking(COUNTING, messages=messages))):
        assert_says(answer, COUNTING.text)


@text_rule("generation.long-prompt", source=f"{OLLAMA}/4967")
def test_long_prompt_arrives_whole(generator: ServedModel) -> None:
    """A prompt that nearly fills the model's context arrives whole."""
    messages = [said("user", _CUE + _filler(GENERATOR.context - 100))]

    answer = generator.complete(asking(COUNTING, messages=messages)).require_ok()

    assert_says(answer, COUNTING.text)
    _assert_prompt_is(answer, prompt_tokens(messages))


@text_rule("generation.prompt-too-long", source=f"{OLLAMA}/4967", risk="malformed")
@plain_and_streamed
@cases(
    "messages",
    {
        "message": [said("user", _CUE + _filler(_TOO_MANY))],
        "turns": [
            said("user", _CUE + _filler(_TOO_MANY)),
            said("assistant", _filler(500)),
            _GO_ON,
        ],
    },
)
def test_prompt_is_never_cut(generator: ServedModel, messages: _Messages, stream: bool) -> None:
    """A prompt that is too long is refused, and never cut without a word."""
    answer = generator.complete(asking(COUNTING, messages=messages, stream=stream))

    # Once a stream has begun, an event is the only way to refuse.
    if answer.status.code != "error event" and is_honoured(answer):
        assert_says(answer, COUNTING.text)
        if not stream:
            _assert_prompt_is(answer, prompt_tokens(messages))


def _assert_prompt_is(answer: Completion, expected: int) -> None:
    __tracebackhide__ = True
    try:
        assert_counts(answer, "prompt_tokens", expected)
    except CheckFailed as failure:
        if failure.symptom == "wrong count":
            causes = {1: "a second BOS", -1: "no BOS"}
            more = answer.usage["prompt_tokens"] - expected
            failure.cause = (
                f"Likely: the prompt has {causes.get(more, 'another template, or is cut')}."
            )
        raise
