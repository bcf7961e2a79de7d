"""An answer ends where the request says, and tells why and after how many tokens."""

from __future__ import annotations

from pytest_servecheck.conformance.generation.support import (
    answer_to,
    asking,
    assert_counts,
    assert_ends_by,
    assert_says,
    plain_and_streamed,
    said,
)
from pytest_servecheck.conformance.support import cases
from pytest_servecheck.conformance.text_support import (
    COMPLETION,
    LLAMA_CPP,
    PARAMETERS,
    USAGE,
    VLLM,
    is_honoured,
    text_rule,
)
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import COUNTING, SPLIT_UTF8, Script

_THREE_TOKENS = b"".join(COUNTING.pieces[:3]).decode()


@text_rule("generation.stop-string", source=f"{PARAMETERS}; {VLLM}/3574; {LLAMA_CPP}/11538")
@plain_and_streamed
@cases(
    "stopping",
    {
        "one-token": (COUNTING, " four"),
        "within-a-token": (COUNTING, ["ou"]),
        "across-tokens": (COUNTING, ["HALT"]),
        "across-three": (COUNTING, ["wo three"]),
        "earliest-of-two": (COUNTING, ["five", "three"]),
        "split-character": (SPLIT_UTF8, ["🍵"]),
    },
)
def test_answer_ends_before_the_stop_string(
    generator: ServedModel, stopping: tuple[Script, str | list[str]], stream: bool
) -> None:
    """The answer ends just before the first stop string, and shows no part of it."""
    script, stop = stopping
    end = min(map(script.text.index, [stop] if isinstance(stop, str) else stop))

    if is_honoured(answer := generator.complete(asking(script, stop=stop, stream=stream))):
        symptom = "stop string shown" if len(answer.text) > end else "wrong text"
        assert_says(answer, script.text[:end], "ignored" if answer.text == script.text else symptom)
        assert_ends_by(answer, "stop")


@text_rule("generation.stop-prefix", source=f"{PARAMETERS}; {VLLM}/3574")
@plain_and_streamed
@cases(
    "held", {"midway": (" HALF", 24), "at-the-end": ("five. Six", 24), "at-the-limit": (" HAL", 5)}
)
def test_start_of_a_stop_string_is_let_go(
    generator: ServedModel, held: tuple[str, int], stream: bool
) -> None:
    """Text that only starts like a stop string is delivered, wherever the answer ends."""
    stop, limit = held
    request = asking(COUNTING, stop=[stop], max_tokens=limit, stream=stream)

    if is_honoured(answer := generator.complete(request)):
        assert_says(answer, b"".join(COUNTING.pieces[:limit]).decode(), "text lost")


@text_rule("generation.stop-in-prompt", source=PARAMETERS)
def test_stop_string_in_the_prompt_stops_nothing(generator: ServedModel) -> None:
    """A stop string that only the prompt has does not end the answer."""
    messages = [said("user", f"Say {COUNTING.cue} ENOUGH")]

    answer = generator.complete(asking(COUNTING, messages=messages, stop=["ENOUGH", "t\nOne"]))

    if is_honoured(answer):
        assert_says(answer, COUNTING.text)


@text_rule("generation.max-tokens", source=f"{PARAMETERS}; {COMPLETION}")
@plain_and_streamed
def test_max_tokens_cuts_the_answer(generator: ServedModel, stream: bool) -> None:
    """`max_tokens` gives just so many tokens, and the answer ends with `length`."""
    _assert_limits(generator, "max_tokens", stream)


@text_rule("generation.max-completion-tokens", source=f"{PARAMETERS}; {COMPLETION}")
@plain_and_streamed
def test_max_completion_tokens_cuts_the_answer(generator: ServedModel, stream: bool) -> None:
    """`max_completion_tokens`, which replaces `max_tokens`, is honoured or refused."""
    _assert_limits(generator, "max_completion_tokens", stream)


@text_rule("generation.usage", source=USAGE)
@cases("limit", {"ended": 24, "cut": 3})
def test_usage_counts_the_answer(generator: ServedModel, limit: int) -> None:
    """`usage` counts the answer's tokens, with or without the one that ends it, and the total."""
    answer = answer_to(generator, COUNTING, max_tokens=limit)

    whole = len(COUNTING.pieces)
    assert_counts(answer, "completion_tokens", *((whole, whole + 1) if limit > whole else (limit,)))
    parts = answer.usage.get("prompt_tokens", 0) + answer.usage["completion_tokens"]
    assert_counts(answer, "total_tokens", parts)


def _assert_limits(generator: ServedModel, key: str, stream: bool) -> None:
    __tracebackhide__ = True
    request = asking(COUNTING, stream=stream)
    del request["max_tokens"]

    if is_honoured(answer := generator.complete({**request, key: 3})):
        symptom = "ignored" if answer.text == COUNTING.text else "wrong text"
        assert_says(answer, _THREE_TOKENS, symptom)
        assert_ends_by(answer, "length")
