"""A format that the request demands is enforced, against a model that would say something else."""

from __future__ import annotations

import json

from pytest_servecheck.conformance.generation.support import asking, plain_and_streamed
from pytest_servecheck.conformance.support import expect
from pytest_servecheck.conformance.text_support import LLAMA_CPP, PARAMETERS, is_honoured, text_rule
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import NO_CUE
from pytest_servecheck.protocols.text.completions import Completion

_COLOURS = ["teal", "ochre"]
_SCHEMA = {
    "type": "object",
    "properties": {"colour": {"type": "string", "enum": _COLOURS}, "wet": {"type": "boolean"}},
    "required": ["colour", "wet"],
    "additionalProperties": False,
}


@text_rule("generation.json-object", source=PARAMETERS)
@plain_and_streamed
def test_json_mode_gives_an_object(generator: ServedModel, stream: bool) -> None:
    """With the format `json_object`, the answer is a JSON object, or the request is refused."""
    request = asking(NO_CUE, response_format={"type": "json_object"}, max_tokens=80, stream=stream)

    if is_honoured(answer := generator.complete(request)):
        _object_in(answer)


@text_rule("generation.json-schema", source=f"{PARAMETERS}; {LLAMA_CPP}/19051")
@plain_and_streamed
def test_answer_fits_the_schema(generator: ServedModel, stream: bool) -> None:
    """With the format `json_schema`, the answer fits the schema, or the request is refused."""
    wanted = {"name": "paint", "strict": True, "schema": _SCHEMA}
    demand = {"type": "json_schema", "json_schema": wanted}
    request = asking(NO_CUE, response_format=demand, max_tokens=80, stream=stream)

    if is_honoured(answer := generator.complete(request)):
        found = _object_in(answer)
        fits = found.keys() == {"colour", "wet"} and found["colour"] in _COLOURS
        observed = "The answer is JSON that does not fit the schema."
        expect(fits and isinstance(found["wet"], bool), "not enforced", observed, answer.exchange)


def _object_in(answer: Completion) -> dict[str, object]:
    __tracebackhide__ = True
    try:
        found = json.loads(answer.text)
    except ValueError:
        found = None
    symptom = "ignored" if answer.text == NO_CUE.text else "not enforced"
    expect(isinstance(found, dict), symptom, "The answer is no JSON object.", answer.exchange)
    return dict(found)
