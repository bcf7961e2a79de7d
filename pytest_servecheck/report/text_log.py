"""What a text model was asked and answered, a line each, so that no log is held in memory."""

from __future__ import annotations

import gzip
import hashlib
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.report.answer_log import RESTORE
from pytest_servecheck.report.tensor_store import LARGEST_CONTENT, verify


class Step(BaseModel):
    """One token of an answer, and the logprobs of the likeliest ones at its place."""

    token: str
    top: dict[str, FiniteFloat]


class Exchange(BaseModel):
    """A field is never dropped or renamed."""

    # Such as "log.jsonl, line 3", or the name of one of our own requests.
    origin: str
    is_sample: bool = False
    request: dict[str, Any]
    # The status of a refusal. All that follows is then empty.
    refusal: str = ""
    prompt_tokens: int | None = None
    embeddings: list[list[FiniteFloat]] = []
    # With its tool calls and its finish reason, as one text.
    answer: str = ""
    steps: list[Step] = []
    was_repeated: bool = False
    # How far its repeats lay off: the gap of their logprobs, or 1 less the cosine.
    noise: Annotated[FiniteFloat, Field(ge=0)] = 0.0
    # Whether each repeat had the same answer.
    is_steady: bool = True


def save_exchanges(exchanges: Iterable[Exchange], folder: Path) -> str:
    """Returns the file's name, which `tensor_store` can verify and copy as one of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    partial, digest, size = folder / f".{uuid.uuid4().hex}.partial", hashlib.sha256(), 0
    try:
        with partial.open("wb") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            for exchange in exchanges:
                line = exchange.model_dump_json(exclude_defaults=True).encode() + b"\n"
                if (size := size + len(line)) > LARGEST_CONTENT:
                    raise BadInput("A model's answers take over 1 GiB.", "Give it fewer samples.")
                digest.update(line)
                packed.write(line)
        return partial.replace(folder / f"{digest.hexdigest()[:32]}.json.gz").name
    finally:
        partial.unlink(missing_ok=True)


def read_exchanges(file: Path) -> Iterator[Exchange]:
    verify(file)
    with gzip.open(file) as lines:
        for line in lines:
            try:
                yield Exchange.model_validate_json(line)
            except ValidationError:
                raise BadInput(f"{file} holds no answers of a text model.", RESTORE) from None
