"""Faults in a text model's files: its weights, template, BOS, stop tokens and pooling."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from pytest_servecheck.artifacts.files import COPY_AGAIN, is_folder, uncluttered
from pytest_servecheck.artifacts.gguf import read_header
from pytest_servecheck.artifacts.safetensors import needed_size
from pytest_servecheck.artifacts.text_metadata import TextMetadata, read_metadata
from pytest_servecheck.diagnosis.checks.weights import WEIGHTS, check_sizes
from pytest_servecheck.diagnosis.subject import Findings, Subject, listed
from pytest_servecheck.servers.text.model_paths import parts_of

FORMAT, TEMPLATE = "model.text-format", "model.chat-template"
BOS, STOPS, POOLING = "model.doubled-bos", "model.stop-tokens", "model.pooling"
# What the usual families of templates end a turn with.
_TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>", "<|END_OF_TURN_TOKEN|>")
_FOR_CHAT = re.compile(r"(?i)instruct|chat|[-_ ]it\b")
_SHARD = re.compile(r"-([0-9]{5})-of-([0-9]{5})\.safetensors$")
_SILENT_TAG = re.compile(r"(?s)\s*(?:\{%.*?%\}|\{#.*?#\})\s*")


def check_weights(model: Subject) -> Findings:
    yield from check_whole(model, model.folder)
    yield from check_metadata(model, read_metadata(model.folder), model.setup.arguments)


def check_whole(model: Subject, weights: Path) -> Findings:
    if not is_folder(weights):
        sizes = {part: read_header(part).size for part in parts_of(weights)}
        yield from check_sizes(model, sizes, "Its header")
        return
    files = uncluttered(weights)
    shards = {each for each in files if each.suffix == ".safetensors"}
    for shard in list(shards):
        if named := _SHARD.search(shard.name):
            ends = (f"-{n:05}-of-{named[2]}.safetensors" for n in range(1, int(named[2]) + 1))
            shards |= {shard.with_name(shard.name[: named.start()] + end) for end in ends}
    yield from check_sizes(
        model, {each: needed_size(each) for each in sorted(shards)}, "Its header"
    )
    if not shards and not any(each.suffix in (".bin", ".pt", ".pth") for each in files):
        place = model.show(weights)
        yield model.error(WEIGHTS, f"{place} has no file of weights.", place, COPY_AGAIN)


def check_metadata(model: Subject, found: TextMetadata, arguments: Sequence[str]) -> Findings:
    """`arguments` are the server's, which may take the place of what the files say."""
    flags = {each.partition("=")[0] for each in arguments}
    if found.embeds:
        if not flags & {"--pooling", "--pooler-config"}:
            yield from check_pooling(model, found)
    elif not flags & {"--chat-template", "--chat-template-file"}:
        yield from check_template(model, found)


def check_template(model: Subject, found: TextMetadata) -> Findings:
    place = model.show(model.folder)
    if not found.template:
        yield model.finding(
            "error" if _FOR_CHAT.search(found.title) else "warning",
            TEMPLATE,
            f"{place} has no chat template, so a server refuses chats or guesses their format.",
            place,
            "Add the template that it was trained with. A base model takes bare prompts only.",
        )
    yield from _check_bos(model, found)
    if found.stray_stops:
        cause = f"{place} ends its answers at the token {found.stray_stops[0]}, which it lacks."
        yield model.error(STOPS, cause, place, "Set the id of the token that ends a turn.")
    ends = [each for each in _TURN_ENDS if each in found.template]
    if not ends or found.stops.intersection(ends):
        return
    if found.tokens and found.tokens.isdisjoint(ends):
        yield model.error(
            STOPS,
            f"The template of {place} ends a turn with {ends[0]}, which is no token of the model.",
            place,
            "Likely it is another family's template. Use the one that the model was trained with.",
        )
        return
    # The servers that read GGUF know these tokens by their spelling, in most releases.
    yield model.finding(
        "error" if is_folder(model.folder) else "warning",
        STOPS,
        f"The template of {place} ends a turn with {ends[0]}, and its answers stop only at "
        f"{listed(sorted(found.stops))}. They may run on past the end of the turn.",
        place,
        f"Make {ends[0]} an end-of-sequence token, or a stop string.",
    )


def check_pooling(model: Subject, found: TextMetadata) -> Findings:
    place = model.show(model.folder)
    if found.pooling in ("", "none"):
        # A folder that says nothing gets the server's guess. A GGUF file gets no pooling at all.
        is_guessed = is_folder(model.folder) and not found.pooling
        yield model.finding(
            "warning" if is_guessed else "error",
            POOLING,
            f"{place} names no pooling, so a server guesses one or gives no embedding of a text.",
            place,
            "Keep the model's 1_Pooling/config.json and modules.json, also when you convert it.",
        )
    elif found.is_causal and found.pooling == "cls":
        yield model.error(
            POOLING,
            f"{place} pools its first token, which in a causal model has seen none of the text.",
            place,
            "Pool the last token, or the mean, as the model was trained.",
        )


def _check_bos(model: Subject, found: TextMetadata) -> Findings:
    if not found.bos:
        return
    place, start = model.show(model.folder), _start_of(found)
    if start.startswith(found.bos * 2):
        cause = f"The template of {place} starts with {found.bos} twice."
        yield model.error(BOS, cause, place, "Take one out.")
    # With `bos_token`, a server knows that the template has it, and adds none.
    elif found.adds_bos and start.startswith(found.bos) and "bos_token" not in found.template:
        yield model.warning(
            BOS,
            f"The template of {place} spells out {found.bos}, and its tokenizer adds one too. "
            "Some servers then send both.",
            place,
            "Take it out of the template, or turn the tokenizer's add_bos_token off.",
        )


def _start_of(found: TextMetadata) -> str:
    """Roughly what the template writes first, taking the first branch of each condition."""
    text = _SILENT_TAG.sub("", found.template[:4000]).replace("bos_token", found.bos)
    return re.sub(r"\{\{-?|-?\}\}|[\s'\"+~]", "", text)
