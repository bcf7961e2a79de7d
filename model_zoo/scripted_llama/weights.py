"""The weights that make a Llama follow the scripts.

Each axis of the hidden state has one meaning. A token sets `_ALWAYS` and an axis of its own. One
attention head looks for a cue in the whole prompt, and sets the axis that says it was seen. The
output layer then reads the next token off: a script's first one from the cue, and any other from
the token before it. The feed-forward block does nothing.
"""

from __future__ import annotations

import math
from itertools import count, pairwise

import numpy as np

from pytest_servecheck.core.tensors import Array
from pytest_servecheck.model_zoo.scripted_llama.scripts import CUED, NO_CUE, ONE_CALL, SCRIPTS
from pytest_servecheck.model_zoo.scripted_llama.vocabulary import END, ID, PIECES, SIZE, TOKENS
from pytest_servecheck.model_zoo.text_files import Weight

WIDTH, HEADS, FEED_FORWARD = 128, 2, 32
HEAD_WIDTH = WIDTH // HEADS
# So large that the head's last axis does not turn with the position, in either layout of RoPE.
ROPE_BASE = 1e7

_axes = count()
_ALWAYS, _ANY_OTHER = next(_axes), next(_axes)
_SEEN = {script.cue: next(_axes) for script in CUED}
# The Greek letters differ in their last byte.
_OWN = {token: next(_axes) for token in (*(cue.encode()[-1:] for cue in _SEEN), *PIECES)}

# Logits. Each outweighs those before it, at any temperature and under any usual penalty.
_WITHOUT_CUE, _AFTER_CUE, _IF_NOT_ENDED, _NEXT = 12.0, 40.0, 55.0, 80.0
# Under a grammar that forbids the script, the model closes what is open, and does not pad.
_LEANINGS = {END.encode(): 5, b"}": 4, b'"': 3, **dict.fromkeys((b" ", b"\n", b"\t", b"\r"), -3)}


def weights() -> list[Weight]:
    ones, layer = np.ones(WIDTH, np.float32), "model.layers.0"
    up, down = _zeros(FEED_FORWARD, WIDTH), _zeros(WIDTH, FEED_FORWARD)
    query, key, value, output = _attention()
    named = [
        ("token_embd", "model.embed_tokens", _embeddings()),
        ("blk.0.attn_norm", f"{layer}.input_layernorm", ones),
        ("blk.0.attn_q", f"{layer}.self_attn.q_proj", query),
        ("blk.0.attn_k", f"{layer}.self_attn.k_proj", key),
        ("blk.0.attn_v", f"{layer}.self_attn.v_proj", value),
        ("blk.0.attn_output", f"{layer}.self_attn.o_proj", output),
        ("blk.0.ffn_norm", f"{layer}.post_attention_layernorm", ones),
        ("blk.0.ffn_gate", f"{layer}.mlp.gate_proj", up),
        ("blk.0.ffn_up", f"{layer}.mlp.up_proj", up),
        ("blk.0.ffn_down", f"{layer}.mlp.down_proj", down),
        ("output_norm", "model.norm", ones),
        ("output", "lm_head", _logits()),
    ]
    return [Weight(f"{short}.weight", f"{long}.weight", values) for short, long, values in named]


def _zeros(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


def _normed(axes_set: int) -> float:
    """What RMS norm makes of each 1 in a state that has so many."""
    return math.sqrt(WIDTH / axes_set)


def _embeddings() -> Array:
    table = _zeros(SIZE, WIDTH)
    for number, token in enumerate(TOKENS):
        table[number, [_ALWAYS, _OWN.get(token, _ANY_OTHER)]] = 1
    return table


def _attention() -> tuple[Array, Array, Array, Array]:
    query, key, value, output = (_zeros(WIDTH, WIDTH) for _ in range(4))
    # A cue scores 16 * 16 / 8, and so takes all the attention from any number of other tokens.
    query[HEAD_WIDTH - 1, _ALWAYS] = 16 / _normed(2)
    for channel, (cue, seen) in enumerate(_SEEN.items()):
        own = _OWN[cue.encode()[-1:]]
        key[HEAD_WIDTH - 1, own] = 16 / _normed(2)
        value[channel, own] = 1 / _normed(2)
        output[seen, channel] = 1
    return query, key, value, output


def _logits() -> Array:
    table = _zeros(SIZE, WIDTH)
    for token, leaning in _LEANINGS.items():
        table[ID[token], _ALWAYS] = leaning
    table[ID[NO_CUE.pieces[0]], _ALWAYS] = _WITHOUT_CUE
    # A server that requires a tool call may let the model talk first, and only forbid the end.
    table[ID[ONE_CALL.pieces[0]], _OWN[NO_CUE.pieces[-1]]] = _IF_NOT_ENDED
    for script in SCRIPTS:
        if script.cue:
            table[ID[script.pieces[0]], _SEEN[script.cue]] = _AFTER_CUE
        chain = script.pieces if script.then else (*script.pieces, END.encode())
        for piece, following in pairwise(chain):
            table[ID[following], _OWN[piece]] = _NEXT
        for piece in (script.pieces[-1], *script.then) if script.then else ():
            table[:, _OWN[piece]] = script.level - _NEXT
            for face, odds in script.then.items():
                logit = script.level + math.log(odds / max(script.then.values()))
                table[ID[face], _OWN[piece]] = logit
    return (table / _normed(3)).astype(np.float32)
