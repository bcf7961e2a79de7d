"""The model's tool calls come as calls, and `tool_choice` decides whether there are any."""

from __future__ import annotations

import json
from typing import Any

from pytest_servecheck.conformance.generation.support import (
    asking,
    assert_ends_by,
    assert_says,
    plain_and_streamed,
)
from pytest_servecheck.conformance.support import expect
from pytest_servecheck.conformance.text_support import (
    CHUNK,
    COMPLETION,
    OLLAMA,
    PARAMETERS,
    is_honoured,
    text_rule,
)
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import (
    COUNTING,
    NEARLY_A_CALL,
    NO_CUE,
    ONE_CALL,
    TWO_CALLS,
)
from pytest_servecheck.protocols.text.completions import Completion


def _tool(name: str, description: str = "Look.", **properties: object) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    _tool("forecast", town={"type": "string"}, days={"type": "integer"}),
    _tool("clock", zone={"type": "string", "enum": ["UTC"]}),
]
_FIRST_OF_TWO = ("forecast", {"town": "Turku", "days": 3})


@text_rule("generation.tools-reach-model", source=PARAMETERS)
def test_tools_are_in_the_prompt(generator: ServedModel) -> None:
    """A tool's description reaches the model, or the request is refused."""
    request = asking(NO_CUE, tools=[_tool("clock", COUNTING.cue)])

    if is_honoured(answer := generator.complete(request)):
        assert_says(answer, COUNTING.text)


@text_rule("generation.tool-call", source=f"{COMPLETION}; {CHUNK}")
@plain_and_streamed
def test_tool_call_is_parsed(generator: ServedModel, stream: bool) -> None:
    """A tool call comes with an id, its name and its arguments, and ends with `tool_calls`."""
    if is_honoured(answer := generator.complete(asking(ONE_CALL, tools=TOOLS, stream=stream))):
        _assert_calls(answer, ("forecast", {"town": 'Malmö "C"', "days": 14}))
        assert_ends_by(answer, "tool_calls")


@text_rule("generation.tool-calls-apart", source=f"{CHUNK}; {OLLAMA}/15457")
@plain_and_streamed
def test_two_tool_calls_stay_apart(generator: ServedModel, stream: bool) -> None:
    """Two tool calls stay apart and in order, each with an id of its own."""
    request = asking(TWO_CALLS, tools=TOOLS, parallel_tool_calls=True, stream=stream)

    if is_honoured(answer := generator.complete(request)):
        _assert_calls(answer, _FIRST_OF_TWO, ("forecast", {"town": "Quito", "days": 5}))


@text_rule("generation.one-tool-call", source=PARAMETERS)
def test_parallel_calls_can_be_turned_off(generator: ServedModel) -> None:
    """With `parallel_tool_calls` false there is one call at most, or the request is refused."""
    request = asking(TWO_CALLS, tools=TOOLS, parallel_tool_calls=False, max_tokens=80)

    if is_honoured(answer := generator.complete(request)):
        count = len(answer.choice.calls)
        expect(count <= 1, "ignored", f"The answer has {count} tool calls.", answer.exchange)
        _assert_calls(answer, _FIRST_OF_TWO)


@text_rule("generation.nearly-a-tool-call", source=f"{COMPLETION}; {CHUNK}")
@plain_and_streamed
def test_text_like_a_call_stays_text(generator: ServedModel, stream: bool) -> None:
    """With tools on offer, text that only starts like a call is delivered as text."""
    if is_honoured(answer := generator.complete(asking(NEARLY_A_CALL, tools=TOOLS, stream=stream))):
        _assert_calls(answer)
        assert_says(answer, NEARLY_A_CALL.text, "text lost")


@text_rule("generation.tool-choice-none", source=PARAMETERS)
def test_tool_choice_none_gives_no_call(generator: ServedModel) -> None:
    """With `tool_choice` "none" the answer has no tool call, or the request is refused."""
    if is_honoured(answer := generator.complete(asking(ONE_CALL, tools=TOOLS, tool_choice="none"))):
        expect(not answer.choice.calls, "ignored", "The answer has a tool call.", answer.exchange)


@text_rule("generation.tool-choice-required", source=PARAMETERS)
def test_tool_choice_required_gives_a_call(generator: ServedModel) -> None:
    """With `tool_choice` "required" the answer has a tool call, or the request is refused."""
    request = asking(NO_CUE, tools=TOOLS, tool_choice="required", max_tokens=120)

    if is_honoured(answer := generator.complete(request)):
        expect(answer.choice.calls, "ignored", "The answer has no tool call.", answer.exchange)


@text_rule("generation.tool-choice-named", source=PARAMETERS)
def test_named_tool_is_the_one_called(generator: ServedModel) -> None:
    """The tool that `tool_choice` names is the one called, or the request is refused."""
    choice = {"type": "function", "function": {"name": "clock"}}
    request = asking(ONE_CALL, tools=TOOLS, tool_choice=choice, max_tokens=120)

    if is_honoured(answer := generator.complete(request)):
        names = [call.name for call in answer.choice.calls.values()]
        observed = f"The answer calls {names}; expected ['clock']."
        expect({*names} == {"clock"}, "ignored", observed, answer.exchange)


def _assert_calls(answer: Completion, *expected: tuple[str, object]) -> None:
    __tracebackhide__ = True
    calls, evidence = list(answer.choice.calls.values()), answer.exchange
    observed = f"The answer has {len(calls)} tool calls; expected {len(expected)}."
    expect(len(calls) == len(expected), "wrong number of calls", observed, evidence)
    for call, (name, arguments) in zip(calls, expected, strict=True):
        try:
            is_right = (call.name, json.loads(call.arguments)) == (name, arguments)
        except ValueError:
            is_right = False
        observed = f"A call is {call.name}({call.arguments}); expected {name}({arguments})."
        expect(is_right, "wrong call", observed, evidence)
    ids = {call.id for call in calls} - {""}
    expect(len(ids) == len(calls), "wrong id", "A call has no id of its own.", evidence)
    observed = f"Beside its calls, the answer has the text {answer.text!r}."
    expect(not (calls and answer.text.strip()), "markup shown", observed, evidence)
