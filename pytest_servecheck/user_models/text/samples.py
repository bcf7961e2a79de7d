"""The user's samples for a text model: request bodies in JSON, or a text on each line."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_servecheck.core.model_settings import ModelSettings, Sample
from pytest_servecheck.core.text_model import Task
from pytest_servecheck.report.text_log import Exchange
from pytest_servecheck.user_models.samples.sources import files_in
from pytest_servecheck.user_models.signature import bad_setting

_FORMATS = "Give a text model .jsonl, .json or .txt files, packed with gzip or not."
_KEYS = {"generation": ("messages", "prompt"), "embeddings": ("input",)}


def read_samples(settings: ModelSettings, task: Task) -> Iterator[Exchange]:
    for sample in settings.samples:
        if not isinstance(sample.inputs, Path) or sample.expected or sample.each_row:
            observed = "A text model's samples take no 'expected', 'each-row' or table of inputs."
            raise bad_setting(observed, "Name the files, and give right answers as a 'reference'.")
        for file in files_in(sample.inputs, lambda _: False):
            yield from _read(file, sample, task)


def _read(file: Path, sample: Sample, task: Task) -> Iterator[Exchange]:
    name, count = sample.name_of(file), 0
    try:
        for count, (place, given) in enumerate(_entries(file, name), 1):  # noqa: B007
            origin = f"{name}{place}"
            if not sample.chosen or origin in sample.chosen:
                yield Exchange(origin=origin, is_sample=True, request=_body(given, origin, task))
    except UnicodeDecodeError:
        raise bad_setting(f"The sample {name} is not UTF-8.", "Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise bad_setting(f"The sample {name} cannot be read: {error}.") from None
    if not count:
        raise bad_setting(f"The sample {name} holds no request.", _FORMATS)


def _entries(file: Path, name: str) -> Iterator[tuple[str, Any]]:
    is_packed = file.suffix.lower() == ".gz"
    suffix = (file.with_suffix("") if is_packed else file).suffix.lower()
    if suffix not in (".json", ".jsonl", ".ndjson", ".txt"):
        raise bad_setting(f"The sample {name} is in no format of text requests.", _FORMATS)
    with (gzip.open if is_packed else open)(file, "rt", encoding="utf-8-sig") as lines:
        if suffix != ".json":
            for number, line in ((n, each) for n, each in enumerate(lines, 1) if each.strip()):
                place = f", line {number}"
                yield place, line.rstrip("\n") if suffix == ".txt" else _parsed(line, name + place)
        elif isinstance(whole := _parsed(lines.read(), name), list):
            yield from ((f", entry {number}", each) for number, each in enumerate(whole, 1))
        else:
            yield "", whole


def _parsed(text: str, origin: str) -> Any:
    try:
        found = json.loads(text)
        # Python reads more than JSON allows: NaN, and half of a surrogate pair.
        json.dumps(found, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "it has a value that JSON does not allow")
        raise bad_setting(f"The sample {origin} is not JSON: {reason}.", _FORMATS) from None
    return found


def _body(given: Any, origin: str, task: Task) -> dict[str, Any]:
    if isinstance(given, str):
        is_chat = task == "generation"
        return {"messages": [{"role": "user", "content": given}]} if is_chat else {"input": given}
    # A line of the Batch API has its request under `body`.
    body = given.get("body", given) if isinstance(given, dict) else None
    if not (isinstance(body, dict) and any(body.get(key) for key in _KEYS[task])):
        keys = " or ".join(map(repr, _KEYS[task]))
        fix = f"Give a text, or a body with {keys}. If the model is not for {task}, set its 'task'."
        raise bad_setting(f"The sample {origin} is no request for {task}.", fix)
    return body
