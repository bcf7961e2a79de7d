"""The server lists its model, answers, refuses what is wrong, and suits the official client."""

from __future__ import annotations

from typing import Any

from pytest_servecheck.conformance.generation.support import (
    answer_to,
    asking,
    assert_ends_by,
    assert_says,
    plain_and_streamed,
)
from pytest_servecheck.conformance.generation.tools import TOOLS
from pytest_servecheck.conformance.support import CLIENT_ERRORS, cases, expect
from pytest_servecheck.conformance.text_support import (
    CHUNK,
    COMPLETION,
    MODELS,
    PARAMETERS,
    assert_official_client_reads,
    assert_refused,
    text_rule,
)
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import (
    COUNTING,
    DIE,
    ONE_CALL,
    SPACES,
    SPLIT_UTF8,
)


@text_rule("generation.answers", source=COMPLETION)
@plain_and_streamed
def test_chat_gets_the_models_answer(generator: ServedModel, stream: bool) -> None:
    """A chat gets the model's text, with no special token in it, and ends with `stop`."""
    answer = answer_to(generator, COUNTING, stream=stream)

    assert_says(answer, COUNTING.text)
    assert_ends_by(answer, "stop")


@text_rule("generation.bare-prompt", source=f"{COMPLETION.rpartition('/chat/')[0]}/completion.py")
@plain_and_streamed
def test_bare_prompt_is_continued(generator: ServedModel, stream: bool) -> None:
    """`/v1/completions` continues a bare prompt with the model's text."""
    body = {"prompt": f"Say {COUNTING.cue} now.", "temperature": 0, "max_tokens": 24}

    answer = generator.complete(body, stream=stream).require_ok()

    assert_says(answer, COUNTING.text)
    assert_ends_by(answer, "stop")


@text_rule("generation.model-listed", source=MODELS)
def test_model_is_listed(generator: ServedModel) -> None:
    """`/v1/models` lists the model under the name that requests use."""
    listed = generator.client.model_ready(generator.model)

    expect(listed, "not listed", f"{generator.model} is not in the list.", listed.status)


@text_rule("generation.unknown-model", source=f"{PARAMETERS}; {CLIENT_ERRORS}", risk="malformed")
def test_unknown_model_is_refused(generator: ServedModel) -> None:
    """A request for a model that is not served is refused, and not answered by another."""
    answer = generator.client.complete(asking(COUNTING, model="servecheck-no-such-model"))

    assert_refused(answer)


@text_rule("generation.malformed", source=f"{PARAMETERS}; {CLIENT_ERRORS}", risk="malformed")
@cases(
    "fault",
    {
        "no-messages": {"messages": None},
        "messages-as-text": {"messages": "Hello."},
        "content-as-number": {"messages": [{"role": "user", "content": 7}]},
        "temperature-as-text": {"temperature": "cold"},
    },
)
def test_malformed_request_is_refused(generator: ServedModel, fault: dict[str, Any]) -> None:
    """A malformed request gets a client error, and the next good one is answered."""
    answer = generator.complete(asking(COUNTING, **fault))

    assert_says(answer_to(generator, COUNTING), COUNTING.text, "next request fails")
    assert_refused(answer)


@text_rule("generation.split-utf8", source=f"{COMPLETION}; {CHUNK}")
@plain_and_streamed
def test_characters_split_between_tokens_are_whole(generator: ServedModel, stream: bool) -> None:
    """A character whose bytes lie in several tokens comes whole."""
    assert_says(answer_to(generator, SPLIT_UTF8, stream=stream), SPLIT_UTF8.text)


@text_rule("generation.white-space", source=f"{COMPLETION}; {CHUNK}")
@plain_and_streamed
def test_white_space_is_kept(generator: ServedModel, stream: bool) -> None:
    """The answer keeps the model's white space: at its start, at its end and before punctuation."""
    answer = answer_to(generator, SPACES, stream=stream)

    is_trimmed = answer.text.strip() == SPACES.text.strip()
    assert_says(answer, SPACES.text, "trimmed" if is_trimmed else "wrong text")


@text_rule("generation.official-client", source=f"{COMPLETION}; {CHUNK}")
def test_official_client_reads_each_reply(generator: ServedModel) -> None:
    """The official `openai` client reads each kind of reply, with its types checked."""
    with_usage = {"stream": True, "stream_options": {"include_usage": True}}
    requests = {
        "a chat": asking(COUNTING),
        "a streamed chat": asking(COUNTING, **with_usage),
        "a chat that is cut": asking(COUNTING, max_tokens=2),
        "a chat with logprobs": asking(DIE, max_tokens=3, logprobs=True, top_logprobs=2),
        "a tool call": asking(ONE_CALL, tools=TOOLS),
        "a streamed tool call": asking(ONE_CALL, tools=TOOLS, **with_usage),
        "a bare prompt": {"prompt": COUNTING.cue, "temperature": 0, "max_tokens": 24},
    }

    answers = {name: generator.complete(body) for name, body in requests.items()}

    answers["a chat"].require_ok()
    assert_official_client_reads({name: each for name, each in answers.items() if each.status.ok})
