"""What a text model's files say of its prompts and its pooling, whichever format they are in."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_servecheck.artifacts.errors import Damaged
from pytest_servecheck.artifacts.files import (
    COPY_AGAIN,
    is_folder,
    is_present,
    read_small,
    require_content,
)
from pytest_servecheck.artifacts.gguf import read_header

_POOLINGS = {0: "none", 1: "mean", 2: "cls", 3: "last", 4: "rank"}
_POOLING_MODES = {"cls_token": "cls", "mean_tokens": "mean", "lasttoken": "last"}
_GENERATES = ("CausalLM", "ConditionalGeneration", "LMHeadModel")
_LARGEST_JSON = 2**27
_LONGEST_FACT = 40
# These differ between two conversions of one model, and change no answer.
_LABELS = ("general.", "quantize.", "split.", "transformers_version", "_name_or_path")


@dataclass(frozen=True)
class TextMetadata:
    embeds: bool
    # Each token sees only those before it.
    is_causal: bool = True
    title: str = ""
    # A part of another model, such as an adapter.
    is_accessory: bool = False
    template: str = ""
    bos: str = ""
    adds_bos: bool = False
    # The tokens that end an answer, and the ids among them that no token has.
    stops: frozenset[str] = frozenset()
    stray_stops: tuple[int, ...] = ()
    # Empty where the tokenizer is in a format that is not read.
    tokens: frozenset[str] = frozenset()
    # Empty where the files name none.
    pooling: str = ""
    # Its settings, each short enough to show, for a gate to say which of them changed.
    facts: Mapping[str, str] = field(default_factory=dict)


def is_model_folder(folder: Path) -> bool:
    """As Hugging Face lays a text model out."""
    tokenizers = ("tokenizer_config.json", "tokenizer.json")
    return is_present(folder / "config.json") and any(is_present(folder / n) for n in tokenizers)


def read_metadata(path: Path) -> TextMetadata:
    return _of_folder(path) if is_folder(path) else _of_gguf(path)


def facts_of(settings: Mapping[str, object]) -> dict[str, str]:
    texts = {key: repr(value) for key, value in settings.items() if not key.startswith(_LABELS)}
    return {
        key: text if len(text) <= _LONGEST_FACT else f"hash {_short_hash(text)}"
        for key, text in texts.items()
    }


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _of_gguf(path: Path) -> TextMetadata:
    given = read_header(path).metadata
    architecture = str(given.get("general.architecture"))
    tokens = given.get("tokenizer.ggml.tokens")
    by_id = dict(enumerate(map(str, tokens))) if isinstance(tokens, tuple) else {}
    ends = [given.get(f"tokenizer.ggml.{name}_token_id") for name in ("eos", "eot", "eom")]
    ends += _several(given.get("tokenizer.ggml.eos_token_ids"))
    pooling = _POOLINGS.get(given.get(f"{architecture}.pooling_type", -1), "")
    is_causal = bool(given.get(f"{architecture}.attention.causal", "bert" not in architecture))
    # A SentencePiece tokenizer adds one unless it is told otherwise.
    adds_bos = given.get(
        "tokenizer.ggml.add_bos_token", given.get("tokenizer.ggml.model") == "llama"
    )
    return TextMetadata(
        embeds=not is_causal or pooling not in ("", "none"),
        is_causal=is_causal,
        title=f"{path.stem} {given.get('general.name', '')} {given.get('general.finetune', '')}",
        is_accessory=architecture == "clip" or given.get("general.type") in ("adapter", "mmproj"),
        template=str(given.get("tokenizer.chat_template", "")),
        bos=by_id.get(given.get("tokenizer.ggml.bos_token_id", -1), ""),
        adds_bos=bool(adds_bos),
        stops=frozenset(by_id[each] for each in ends if each in by_id),
        stray_stops=_strays(ends, by_id),
        tokens=frozenset(by_id.values()),
        pooling=pooling,
        facts=facts_of({**given, "file_type": given.get("general.file_type")}),
    )


def _of_folder(folder: Path) -> TextMetadata:
    config, settings, tokenizer, generation, pooling = (
        _document(folder / f"{name}.json")
        for name in (
            "config",
            "tokenizer_config",
            "tokenizer",
            "generation_config",
            "1_Pooling/config",
        )
    )
    try:
        by_id = _tokens_by_id(tokenizer)
        template = _template(folder, settings)
        first = json.dumps(tokenizer.get("post_processor"), ensure_ascii=False)
        bos, eos = (_token_text(settings.get(key)) for key in ("bos_token", "eos_token"))
        ends = [*_several(config.get("eos_token_id")), *_several(generation.get("eos_token_id"))]
        is_causal = any(name.endswith(_GENERATES) for name in config.get("architectures") or ())
        modes = [key[13:] for key, on in pooling.items() if key[:13] == "pooling_mode_" and on]
        named = "+".join(_POOLING_MODES.get(mode, mode) for mode in modes)
        return TextMetadata(
            embeds=bool(pooling) or not is_causal,
            is_causal=is_causal,
            title=folder.name,
            template=template,
            bos=bos,
            adds_bos=bool(settings.get("add_bos_token", bos and f'"id": "{bos}"' in first)),
            stops=frozenset(filter(None, [eos, *(by_id.get(each) for each in ends)])),
            stray_stops=_strays(ends, by_id),
            tokens=frozenset(by_id.values()),
            pooling=str(named or pooling.get("pooling_mode") or "none" * bool(pooling)),
            facts=facts_of(
                {**config, **generation, **settings, **pooling, "chat_template": template}
            ),
        )
    except (AttributeError, LookupError, TypeError):
        reason = "has a configuration or a tokenizer with values of the wrong type"
        raise Damaged(folder, reason, COPY_AGAIN) from None


def _document(file: Path) -> dict[str, Any]:
    if not is_present(file):
        return {}
    require_content(file)
    try:
        document = json.loads(read_small(file, _LARGEST_JSON))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise Damaged(file, "is not a JSON object", COPY_AGAIN)
    return document


def _tokens_by_id(tokenizer: Mapping[str, Any]) -> dict[int, str]:
    vocabulary = (tokenizer.get("model") or {}).get("vocab") or {}
    if isinstance(vocabulary, list):
        # Unigram lists each token with its score.
        vocabulary = {entry[0]: number for number, entry in enumerate(vocabulary)}
    added = {each["id"]: each["content"] for each in tokenizer.get("added_tokens") or ()}
    return {**{number: token for token, number in vocabulary.items()}, **added}


def _template(folder: Path, settings: Mapping[str, Any]) -> str:
    if is_present(file := folder / "chat_template.jinja"):
        return read_small(file, _LARGEST_JSON).decode(errors="replace")
    given = settings.get("chat_template") or _document(file.with_suffix(".json")).get(
        "chat_template"
    )
    if isinstance(given, list):
        given = {each["name"]: each["template"] for each in given}.get("default")
    return str(given or "")


def _token_text(given: object) -> str:
    return str(given.get("content", "") if isinstance(given, dict) else given or "")


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _strays(ids: list[Any], by_id: Mapping[int, str]) -> tuple[int, ...]:
    return tuple(each for each in ids if by_id and isinstance(each, int) and each not in by_id)
