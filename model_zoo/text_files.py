"""Write a text model of the zoo in the two formats that servers read."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.tensors import Array

if TYPE_CHECKING:
    from gguf import GGUFWriter


@dataclass(frozen=True)
class Weight:
    gguf_name: str
    folder_name: str
    values: Array


def gguf_bytes(
    architecture: str, describe: Callable[[GGUFWriter], None], weights: list[Weight]
) -> bytes:
    from gguf import GGUFWriter, LlamaFileType

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.gguf")
        writer = GGUFWriter(file, architecture)
        writer.add_file_type(LlamaFileType.ALL_F32)
        describe(writer)
        for weight in weights:
            writer.add_tensor(weight.gguf_name, weight.values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return file.read_bytes()


def folder_files(documents: Mapping[str, object], weights: list[Weight]) -> Files:
    from safetensors.numpy import save

    tensors = {weight.folder_name: weight.values for weight in weights}
    files = {name: json.dumps(document, indent=1).encode() for name, document in documents.items()}
    return {**files, "model.safetensors": save(tensors, {"format": "pt"})}


def special_token(number: int, text: str) -> dict[str, object]:
    """An entry of `added_tokens` in tokenizer.json."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": text, "special": True, **flags}


def wrapping(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, object]:
    """The `post_processor` of a tokenizer.json that puts these tokens around each text."""

    def around(*texts: str) -> list[dict[str, object]]:
        parts = [("SpecialToken", token) for token in before]
        for text in texts:
            parts += [("Sequence", text), *(("SpecialToken", token) for token in after)]
        return [{kind: {"id": name, "type_id": 0}} for kind, name in parts]

    return {
        "type": "TemplateProcessing",
        "single": around("A"),
        "pair": around("A", "B"),
        "special_tokens": {
            token: {"id": token, "ids": [number], "tokens": [token]}
            for token, number in {**before, **after}.items()
        },
    }
