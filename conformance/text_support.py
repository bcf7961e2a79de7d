"""What the checks of the OpenAI-style API share."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import pytest

from pytest_servecheck.conformance.support import assert_client_error, rule
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.observations import HONOURED, REFUSED, observe
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.rule import TEXT_API, Risk
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.core.waiting import together
from pytest_servecheck.environments.side_library import run_with_library
from pytest_servecheck.protocols.text.completions import Answer

_Answer = TypeVar("_Answer", bound=Answer)

# The official client's types are generated from the API's specification, and carry its text.
_TYPES = "openai/openai-python:src/openai/types"
PARAMETERS = f"{_TYPES}/chat/completion_create_params.py"
COMPLETION = f"{_TYPES}/chat/chat_completion.py"
CHUNK = f"{_TYPES}/chat/chat_completion_chunk.py"
STREAM_OPTIONS = f"{_TYPES}/chat/chat_completion_stream_options_param.py"
MESSAGES = f"{_TYPES}/chat/chat_completion_message_param.py"
LOGPROBS = f"{_TYPES}/chat/chat_completion_token_logprob.py"
USAGE = f"{_TYPES}/completion_usage.py"
MODELS = f"{_TYPES}/model.py"
EMBEDDING_PARAMETERS = f"{_TYPES}/embedding_create_params.py"
EMBEDDING = f"{_TYPES}/embedding.py"
OLLAMA = "https://github.com/ollama/ollama/issues"
LLAMA_CPP = "https://github.com/ggml-org/llama.cpp/issues"
VLLM = "https://github.com/vllm-project/vllm/issues"
TEI = "https://github.com/huggingface/text-embeddings-inference/issues"

# One release, so that a check does not change with what the user has installed.
_OFFICIAL_CLIENT = "openai==3.77.0"


def text_rule(id: str, *, source: str, risk: Risk = "none") -> pytest.MarkDecorator:
    return rule(id, source=source, risk=risk, api=TEXT_API)


def is_honoured(answer: Answer) -> bool:
    """False for a clean refusal, which passes too. The caller checks that it was not ignored."""
    __tracebackhide__ = True
    is_refused = answer.status.kind == "client-error" and answer.status.code in _REFUSALS
    if not is_refused:
        answer.require_ok()
    observe(REFUSED if is_refused else HONOURED)
    return not is_refused


# A wrong key, a wrong route or a rate limit says nothing about a parameter.
_REFUSALS = ("HTTP 400", "HTTP 413", "HTTP 422")


def assert_refused(answer: Answer) -> None:
    __tracebackhide__ = True
    try:
        assert_client_error(answer.status)
    except CheckFailed as failure:
        failure.evidence = answer.exchange
        raise


def at_once(call: Callable[[int], _Answer], count: int) -> list[_Answer]:
    """The answers to `count` calls that begin together."""
    return [each.require_ok() for each in together(call, count)]


def assert_official_client_reads(answers: Mapping[str, Answer]) -> None:
    """The client gets each reply's very bytes, and holds them against its types."""
    __tracebackhide__ = True
    job = [
        {
            "request": each.request,
            "type": each.media_type,
            "raw": base64.b64encode(each.raw).decode(),
        }
        for each in answers.values()
    ]
    script = Path(__file__).with_name("official_client_script.py")
    try:
        done = run_with_library(_OFFICIAL_CLIENT, script, job, lambda _: None, 120)
    except SetupError as error:
        raise NotRun(f"The official client is needed. {error}") from None
    if done.returncode:
        raise SetupError("The official client did not run.", evidence=last_lines(done.stderr))
    for (name, answer), fault in zip(answers.items(), json.loads(done.stdout), strict=True):
        if fault:
            observed = f"The official client cannot read the reply to {name}: {fault}"
            raise CheckFailed("unreadable reply", observed, evidence=answer.exchange)
