"""Requests to the generator, and what its answers must be."""

from __future__ import annotations

from collections import Counter
from typing import Any

from pytest_servecheck.conformance.support import cases, expect
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import DIE, NO_CUE, Script
from pytest_servecheck.protocols.text.completions import Completion

plain_and_streamed = cases("stream", {"plain": False, "stream": True})
# The API's defaults, spelt out so that a server's own do not apply.
AS_THE_MODEL_IS = {"temperature": 1, "top_p": 1}


def said(role: str, content: object) -> dict[str, Any]:
    return {"role": role, "content": content}


def asking(script: Script, **settings: Any) -> dict[str, Any]:
    """A greedy request. Its limit only keeps a server that misses the end from running on."""
    messages = [said("user", f"Say {script.cue} now.")]
    return {"messages": messages, "temperature": 0, "max_tokens": 24, **settings}


def answer_to(generator: ServedModel, script: Script, **settings: Any) -> Completion:
    __tracebackhide__ = True
    return generator.complete(asking(script, **settings)).require_ok()


def assert_says(answer: Completion, expected: str, symptom: str = "wrong text") -> None:
    __tracebackhide__ = True
    if answer.text == expected:
        return
    observed = f"The answer is {answer.text!r}; expected {expected!r}."
    if answer.text and NO_CUE.text.startswith(answer.text):
        cause = "The model says this when the Greek letter in the request does not reach it."
        raise CheckFailed("input dropped", observed, cause=cause, evidence=answer.exchange)
    raise CheckFailed(symptom, observed, evidence=answer.exchange)


def assert_ends_by(answer: Completion, reason: str) -> None:
    __tracebackhide__ = True
    found = answer.choice.finish_reason
    observed = f"Its finish_reason is {found!r}; expected {reason!r}."
    expect(found == reason, "wrong finish reason", observed, answer.exchange)


def assert_counts(answer: Completion, key: str, *allowed: int) -> None:
    __tracebackhide__ = True
    found = answer.usage.get(key)
    observed = f"usage.{key} is {found}; expected {' or '.join(map(str, allowed))}."
    expect(found is not None, "no usage", f"The reply has no usage.{key}.", answer.exchange)
    expect(found in allowed, "wrong count", observed, answer.exchange)


def rolls_in(answer: Completion) -> list[str]:
    __tracebackhide__ = True
    first, *rolls = answer.text.split() or [""]
    is_sound = first == DIE.text and {*rolls} <= {face.decode().strip() for face in DIE.then}
    expect(is_sound, "wrong text", "The answer is no row of the die's faces.", answer.exchange)
    return rolls


def count_rolls(answer: Completion, least: int) -> Counter[str]:
    __tracebackhide__ = True
    rolls = rolls_in(answer)
    observed = f"The answer has {len(rolls)} rolls, of {least} or more that were asked for."
    expect(len(rolls) >= least, "ended early", observed, answer.exchange)
    return Counter(rolls)
