"""An answer does not depend on other requests: those beside it, before it, or given up."""

from __future__ import annotations

from pytest_servecheck.conformance.generation.support import (
    AS_THE_MODEL_IS,
    answer_to,
    asking,
    assert_counts,
    assert_ends_by,
    assert_says,
    count_rolls,
    plain_and_streamed,
    said,
)
from pytest_servecheck.conformance.text_support import (
    PARAMETERS,
    USAGE,
    VLLM,
    at_once,
    text_rule,
)
from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import (
    COUNTING,
    DIE,
    NEARLY_A_CALL,
    NO_CUE,
    SPLIT_UTF8,
    Script,
)
from pytest_servecheck.protocols.text.completions import Completion

_SCRIPTS = (COUNTING, SPLIT_UTF8, NEARLY_A_CALL, NO_CUE)
# It keeps the server generating, so that the short answers beside it are in its batches.
_LONG_ANSWER = asking(DIE, **AS_THE_MODEL_IS, seed=3, max_tokens=601)


@text_rule("generation.batched-equals-alone", source=f"{VLLM}/28635")
@plain_and_streamed
def test_callers_get_their_own_answers(generator: ServedModel, stream: bool) -> None:
    """Callers at the same time, with prompts of other lengths, each get their own answer."""

    def call(number: int) -> Completion:
        messages = [said("user", f"{_SCRIPTS[number % 4].cue}{'-' * 37 * number}")]
        return generator.complete(asking(NO_CUE, messages=messages, stream=stream))

    long_answer = in_background(lambda: generator.complete(_LONG_ANSWER))
    answers = at_once(call, 12)

    count_rolls(long_answer.result().require_ok(), 600)
    for number, answer in enumerate(answers):
        assert_says(answer, _SCRIPTS[number % 4].text)


@text_rule("generation.own-settings", source=PARAMETERS)
def test_settings_hold_for_one_request(generator: ServedModel) -> None:
    """A request's limit and stop strings hold for it alone, among others and before them."""
    variants: tuple[tuple[dict[str, object], str, str], ...] = (
        ({"max_tokens": 2}, "One tw", "length"),
        ({"stop": ["e HA"]}, "One two thre", "stop"),
        ({}, COUNTING.text, "stop"),
    )

    def call(number: int) -> Completion:
        return generator.complete(asking(COUNTING, **variants[number % 3][0]))

    answers = [*at_once(call, 9), *(call(number).require_ok() for number in range(3))]

    for number, answer in enumerate(answers):
        assert_says(answer, variants[number % 3][1])
        assert_ends_by(answer, variants[number % 3][2])


@text_rule("generation.cached-equals-fresh", source=USAGE)
def test_cache_changes_no_answer(generator: ServedModel) -> None:
    """A prompt that starts as an earlier one did gets its own answer, and counts all its tokens."""

    def call(script: Script) -> Completion:
        # Only the cue differs, in the middle of blocks that a cache may keep.
        messages = [said("user", f"{'c' * 300}{script.cue or '--'}{'d' * 300}")]
        return generator.complete(asking(script, messages=messages)).require_ok()

    order = (COUNTING, COUNTING, SPLIT_UTF8, NO_CUE, COUNTING)
    answers = [call(script) for script in order]

    for script, answer in zip(order, answers, strict=True):
        assert_says(answer, script.text)
        assert_counts(answer, "prompt_tokens", answers[0].usage.get("prompt_tokens", -1))


@text_rule("generation.disconnect", source=f"{VLLM}/28635", risk="malformed")
def test_caller_who_leaves_harms_no_other(generator: ServedModel) -> None:
    """Callers who hang up on their streams harm no answer, beside them or after them."""
    leaving = {**_LONG_ANSWER, "stream": True, "model": generator.model}

    staying = in_background(lambda: generator.complete(_LONG_ANSWER, stream=True))
    at_once(lambda _: generator.client.complete(leaving, leave_early=True), 8)

    count_rolls(staying.result().require_ok(), 600)
    for answer in at_once(lambda _: answer_to(generator, COUNTING), 8):
        assert_says(answer, COUNTING.text)
