"""The embedder's weights, as a GGUF file and as a Hugging Face folder."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.tensors import Array
from pytest_servecheck.model_zoo.counting_bert.vocabulary import (
    CLS,
    HALF,
    MASK,
    PAD,
    SEP,
    SPECIAL,
    TOKENS,
    UNK,
    WIDTH,
)
from pytest_servecheck.model_zoo.text_files import (
    Weight,
    folder_files,
    gguf_bytes,
    special_token,
    wrapping,
)

if TYPE_CHECKING:
    from gguf import GGUFWriter

CONTEXT = 256
_HEADS, _EPSILON = 2, 1e-12
_ID = {token: number for number, token in enumerate(TOKENS)}
_LAYER = "encoder.layer.0"
_NORMS = {
    "token_embd_norm": "embeddings.LayerNorm",
    "blk.0.attn_output_norm": f"{_LAYER}.attention.output.LayerNorm",
    "blk.0.layer_output_norm": f"{_LAYER}.output.LayerNorm",
}
# All zeros, so each token's state leaves the layer as it came.
_PROJECTIONS = {
    "blk.0.attn_q": f"{_LAYER}.attention.self.query",
    "blk.0.attn_k": f"{_LAYER}.attention.self.key",
    "blk.0.attn_v": f"{_LAYER}.attention.self.value",
    "blk.0.attn_output": f"{_LAYER}.attention.output.dense",
    "blk.0.ffn_up": f"{_LAYER}.intermediate.dense",
    "blk.0.ffn_down": f"{_LAYER}.output.dense",
}


@cache
def gguf() -> bytes:
    return gguf_bytes("bert", _describe, _weights())


@cache
def folder() -> Files:
    config = {
        "architectures": ["BertModel"],
        "model_type": "bert",
        "torch_dtype": "float32",
        "vocab_size": len(TOKENS),
        "type_vocab_size": 2,
        "hidden_size": WIDTH,
        "hidden_act": "gelu",
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": _HEADS,
        "max_position_embeddings": CONTEXT,
        "layer_norm_eps": _EPSILON,
        "pad_token_id": _ID[PAD],
    }
    roles = ("pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
    settings = {
        "tokenizer_class": "BertTokenizerFast",
        "do_lower_case": True,
        "model_max_length": CONTEXT,
        **dict(zip(roles, SPECIAL, strict=True)),
    }
    steps = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    documents = {
        "config.json": config,
        "tokenizer_config.json": settings,
        "tokenizer.json": _tokenizer(),
        "modules.json": [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{step}"}
            for n, (step, path) in enumerate(steps.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": CONTEXT, "do_lower_case": False},
        "1_Pooling/config.json": {
            "word_embedding_dimension": WIDTH,
            "pooling_mode_cls_token": False,
            "pooling_mode_mean_tokens": True,
        },
    }
    return folder_files(documents, _weights())


def _weights() -> list[Weight]:
    def zeros(*shape: int) -> Array:
        return np.zeros(shape, np.float32)

    own = np.eye(len(TOKENS), HALF, dtype=np.float32)
    tables = [
        ("token_embd", "word_embeddings", np.hstack([own, -own])),
        ("token_types", "token_type_embeddings", zeros(2, WIDTH)),
        ("position_embd", "position_embeddings", zeros(CONTEXT, WIDTH)),
    ]
    found = [Weight(f"{a}.weight", f"embeddings.{b}.weight", values) for a, b, values in tables]
    for names, values in ((_NORMS, zeros(WIDTH) + 1), (_PROJECTIONS, zeros(WIDTH, WIDTH))):
        for short, long in names.items():
            found.append(Weight(f"{short}.weight", f"{long}.weight", values))
            found.append(Weight(f"{short}.bias", f"{long}.bias", zeros(WIDTH)))
    return found


def _tokenizer() -> dict[str, object]:
    steps = dict.fromkeys(("clean_text", "handle_chinese_chars", "lowercase"), True)
    return {
        "version": "1.0",
        "added_tokens": [special_token(_ID[token], token) for token in SPECIAL],
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **steps},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": wrapping({CLS: _ID[CLS]}, {SEP: _ID[SEP]}),
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "vocab": _ID,
            "unk_token": UNK,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }


def _in_gguf(token: str) -> str:
    """GGUF marks the start of a word, where WordPiece marks what goes on."""
    if token in SPECIAL:
        return token
    return token[2:] if token.startswith("##") else f"\N{LOWER ONE EIGHTH BLOCK}{token}"


def _describe(writer: GGUFWriter) -> None:
    from gguf import PoolingType, TokenType

    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(_HEADS)
    writer.add_context_length(CONTEXT)
    writer.add_layer_norm_eps(_EPSILON)
    writer.add_causal_attention(False)
    writer.add_pooling_type(PoolingType.MEAN)
    writer.add_tokenizer_model("bert")
    writer.add_token_list([_in_gguf(token) for token in TOKENS])
    writer.add_token_types(
        [TokenType.CONTROL if token in SPECIAL else TokenType.NORMAL for token in TOKENS]
    )
    writer.add_token_type_count(2)
    writer.add_pad_token_id(_ID[PAD])
    writer.add_unk_token_id(_ID[UNK])
    writer.add_mask_token_id(_ID[MASK])
    writer.add_sep_token_id(_ID[SEP])
    # Converters have written [CLS] and [SEP] under each of these keys.
    writer.add_bos_token_id(_ID[CLS])
    writer.add_uint32("tokenizer.ggml.cls_token_id", _ID[CLS])
    writer.add_eos_token_id(_ID[SEP])
