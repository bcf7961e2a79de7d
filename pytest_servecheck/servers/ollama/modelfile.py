"""Read a Modelfile, as ollama/ollama:docs/modelfile.mdx describes it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_servecheck.artifacts.errors import Damaged
from pytest_servecheck.artifacts.files import is_folder, is_present, read_small

NAME = "Modelfile"
_LARGEST = 2**22
_BLANK = re.compile(r"(?:\s+|#.*)*")
_INSTRUCTION = re.compile(r"(?i)(?:(parameter|message)[ \t]+(\w+)|(\w+))[ \t]+")
# A quoted value ends at the first closing quote that ends a line. As for Ollama, a carriage return
# within it stays.
_END = r"[ \t\r]*(?:\n|\Z)"
_VALUE = re.compile(rf'(?s)"""(.*?)"""{_END}|"(?!"")(.*?)"{_END}|((?!")[^\n]*)')
_TEXTS = ("template", "system", "renderer", "parser", "requires")
_SEE_THE_FORMAT = "Write INSTRUCTION VALUE on each line, and close each quote."


@dataclass
class Modelfile:
    # As they are written.
    sources: list[str] = field(default_factory=list)
    adapters: list[str] = field(default_factory=list)
    # The rest, as /api/create takes it.
    request: dict[str, Any] = field(default_factory=dict)


def is_modelfile(path: Path) -> bool:
    return bool(re.fullmatch(r"(?i)modelfile(\..+)?|.+\.modelfile", path.name)) and not is_folder(
        path
    )


def read_modelfile(path: Path) -> Modelfile:
    return parse_modelfile(read_small(path, _LARGEST), path)


def parse_modelfile(content: bytes, path: Path) -> Modelfile:
    found = Modelfile()
    request = found.request
    for line, instruction, key, value in _instructions(content, path):
        if instruction == "from":
            found.sources.append(value)
        elif instruction == "adapter":
            found.adapters.append(value)
        elif instruction in _TEXTS:
            request[instruction] = value
        elif instruction == "message":
            request.setdefault("messages", []).append({"role": key, "content": value})
        elif instruction == "parameter" and key == "stop":
            request.setdefault("parameters", {}).setdefault(key, []).append(value)
        elif instruction == "parameter" and key:
            request.setdefault("parameters", {})[key] = _setting(value, path, line)
        elif instruction != "license":
            reason = f"has {instruction.upper()}, which is no instruction or lacks its value"
            raise Damaged(path, reason, _SEE_THE_FORMAT, line)
    if not found.sources:
        raise Damaged(path, "has no FROM", "Name the model's weights, as in FROM ./model.gguf.")
    return found


def weights_named(name: str, modelfile: Path) -> Path:
    """Raises Damaged unless they are on this machine: servecheck pulls no model."""
    path = Path(os.path.abspath(modelfile.parent / os.path.expanduser(name)))  # noqa: PTH100, PTH111
    if not (name and is_present(path)):
        raise Damaged(
            modelfile,
            f"names {name!r}, which is no file or folder",
            "Name a GGUF file or a Hugging Face folder. Of a model that Ollama has pulled, "
            "`ollama show --modelfile NAME` writes a Modelfile that names its file.",
        )
    return path


def _instructions(content: bytes, path: Path) -> Iterator[tuple[int, str, str, str]]:
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    at = 0
    while (blank := _BLANK.match(text, at)) and (at := blank.end()) < len(text):
        line = text.count("\n", 0, at) + 1
        start = _INSTRUCTION.match(text, at)
        value = _VALUE.match(text, start.end()) if start else None
        if not (start and value):
            raise Damaged(path, f"cannot be read from line {line} on", _SEE_THE_FORMAT, line)
        given = value[3].strip() if value[3] is not None else value[1] or value[2] or ""
        yield line, (start[1] or start[3]).lower(), (start[2] or "").lower(), given
        at = value.end()


def _setting(value: str, path: Path, line: int) -> bool | int | float:
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if re.fullmatch(r"[-+]?[0-9]{1,19}", value):
        return int(value)
    if re.fullmatch(r"[-+]?([0-9]{1,19}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", value):
        return float(value)
    reason = f"sets a parameter to {value!r}, which is no number"
    raise Damaged(path, reason, "Give a number, true or false, with no comment after it.", line)
