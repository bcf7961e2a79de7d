"""The generator's tokens and chat template. Each byte of a prompt is one token."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_servecheck.model_zoo.scripted_llama.scripts import SCRIPTS

BOS, TURN, END = SPECIAL = ("<s>", "<|im_start|>", "<|im_end|>")
SIZE = 384
# A tokenizer needs one merge. No prompt has these two bytes.
MERGE = (b"\x00", b"\x01")

PIECES = tuple(piece for script in SCRIPTS for piece in (*script.pieces, *script.then))
_USED = tuple(dict.fromkeys([*(bytes([byte]) for byte in range(256)), b"".join(MERGE), *PIECES]))
_UNUSED = (b"[unused%d]" % number for number in range(len(_USED), SIZE - len(SPECIAL)))
TOKENS = (*_USED, *_UNUSED, *map(str.encode, SPECIAL))
ID = {token: number for number, token in enumerate(TOKENS)}

# ChatML, with tool calls as Hermes writes them, since every server has a parser for that.
TEMPLATE = r"""{{- bos_token }}
{%- if tools %}
    {{- '<|im_start|>system\n<tools>' }}
    {%- for tool in tools %}{{ '\n' }}{{ tool | tojson }}{% endfor %}
    {{- '\n</tools>\nCall one as <tool_call>\n{"name": NAME, "arguments": {}}\n</tool_call>' }}
    {{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' }}
    {%- if message.content %}{{ message.content }}{% endif %}
    {%- for call in message.tool_calls or [] %}
        {%- if not loop.first %}{{ '\n' }}{% endif %}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- call.function.arguments | tojson }}
        {{- '}\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""


def prompt_tokens(prompt: str | Sequence[Mapping[str, str]]) -> int:
    """Of a bare prompt, or of messages with no tools. One BOS is counted."""
    if isinstance(prompt, str):
        return 1 + len(prompt.encode())
    # Each turn has two special tokens and two line feeds, and the answer's has begun.
    turns = sum(4 + len(f"{each['role']}{each['content']}".encode()) for each in prompt)
    return 1 + turns + 1 + len("assistant\n")


def spelt(token: bytes) -> str:
    """As byte-level BPE writes it: a printable character stands for each byte."""
    return "".join(_CHARACTERS[byte] for byte in token)


def _characters() -> dict[int, str]:
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    return {byte: chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)}


_CHARACTERS = _characters()
