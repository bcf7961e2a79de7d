"""JSON and JSON Lines: each document, or each item of a list, is one request."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_servecheck.user_models.samples.bodies import is_body, named_values, response_in
from pytest_servecheck.user_models.samples.content import open_text, read_whole
from pytest_servecheck.user_models.samples.json_stream import JsonStream
from pytest_servecheck.user_models.samples.perf_analyzer import INPUT_DATA, read_input_data
from pytest_servecheck.user_models.samples.values import is_base64
from pytest_servecheck.user_models.samples.wanted import Part, Wanted, located

_LIST_OF_REQUESTS = re.compile(r'\s*\[\s*\{(?!\s*"b64")')
# By side, what a line of a log calls it.
_LOGGED = {"inputs": "request", "outputs": "response"}


def read_json(file: Path, wanted: Wanted) -> Iterator[Part]:
    has_lines = file.suffix.lower() != ".json"
    with open_text(file) as text:
        stream = JsonStream(text)
        if stream.starts_with(INPUT_DATA) and not wanted.only:
            yield from read_input_data(file, wanted)
        elif stream.starts_with(_LIST_OF_REQUESTS):
            for number, item in enumerate(stream.items(), start=1):
                yield part_of(item, f"item {number}", wanted)
            stream.require_end()
        else:
            for number, (line, document) in enumerate(_documents(stream, has_lines)):
                if not (number or has_lines or stream.peek()) and _is_the_value(document, wanted):
                    yield Part({wanted.require_lone(): read_whole(file)})
                else:
                    yield part_of(document, f"line {line}", wanted)


def part_of(document: Any, place: str, wanted: Wanted) -> Part:
    with located(place):
        is_logged = _is_logged(document, wanted)
        values = named_values(_logged(document, wanted) if is_logged else document, wanted)
        if not wanted.answers:
            return Part(values, place)
        recorded: Mapping[str, Any] | None
        if is_logged and (response := _logged(document, wanted.answers)) is not None:
            is_error = isinstance(response, dict) and response.keys() == {"error"}
            recorded = None if is_error else named_values(response, wanted.answers)
        else:
            recorded = response_in(document, values, wanted.answers)
        return Part(values, place, recorded=recorded)


def _documents(stream: JsonStream, has_lines: bool) -> Iterator[tuple[int, Any]]:
    """Each starts on a line of its own, and may take several, as `jq` prints them."""
    is_first = True
    while stream.peek() or is_first:
        # A line that is cut off shows as a fault of the next one.
        line, document = stream.line, stream.value(blame_start=has_lines or not is_first)
        last_line, is_first = stream.line, False
        if stream.peek() and stream.line == last_line:
            raise stream.fault("Extra data")
        yield line, document


def _is_logged(document: Any, wanted: Wanted) -> bool:
    """The request stands under "request", beside its response and what else the log notes."""
    if not isinstance(document, dict) or "request" in (*wanted.specs, *wanted.opposite):
        return False
    request = document.get("request")
    return isinstance(request, dict | list) or _is_json_text(request)


def _logged(document: Mapping[str, Any], wanted: Wanted) -> Any:
    held: Any = document.get(_LOGGED[wanted.side])
    return json.loads(held) if _is_json_text(held) else held


def _is_json_text(held: Any) -> bool:
    return isinstance(held, str) and held.lstrip().startswith("{")


def _is_the_value(document: Any, wanted: Wanted) -> bool:
    """An object that is given for one BYTES tensor, and is no form of a request."""
    is_record = isinstance(document, dict) and not is_base64(document)
    if not (wanted.only and wanted.takes_bytes and is_record):
        return False
    return not (is_body(document) or document.keys() & wanted.specs.keys())
