"""The generator as a GGUF file and as a Hugging Face folder."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from pytest_servecheck.core.files import Files
from pytest_servecheck.model_zoo.scripted_llama.vocabulary import (
    BOS,
    END,
    ID,
    MERGE,
    SIZE,
    SPECIAL,
    TEMPLATE,
    TOKENS,
    spelt,
)
from pytest_servecheck.model_zoo.scripted_llama.weights import (
    FEED_FORWARD,
    HEAD_WIDTH,
    HEADS,
    ROPE_BASE,
    WIDTH,
    weights,
)
from pytest_servecheck.model_zoo.text_files import folder_files, gguf_bytes, special_token, wrapping

if TYPE_CHECKING:
    from gguf import GGUFWriter

CONTEXT = 2048
_EPSILON = 1e-9
_MERGES = [" ".join(map(spelt, MERGE))]
_BOS_ID, _END_ID = ID[BOS.encode()], ID[END.encode()]


@cache
def gguf() -> bytes:
    return gguf_bytes("llama", _describe, weights())


@cache
def folder() -> Files:
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "torch_dtype": "float32",
        "vocab_size": SIZE,
        "hidden_size": WIDTH,
        "hidden_act": "silu",
        "intermediate_size": FEED_FORWARD,
        "num_hidden_layers": 1,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": _EPSILON,
        "rope_theta": ROPE_BASE,
        "tie_word_embeddings": False,
        "bos_token_id": _BOS_ID,
        "eos_token_id": _END_ID,
    }
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": BOS,
        "eos_token": END,
        "add_bos_token": True,
        "chat_template": TEMPLATE,
        "clean_up_tokenization_spaces": False,
        "model_max_length": CONTEXT,
    }
    documents = {
        "config.json": config,
        "tokenizer_config.json": settings,
        "tokenizer.json": _tokenizer(),
    }
    return folder_files(documents, weights())


def _tokenizer() -> dict[str, object]:
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    vocabulary = {spelt(token): number for token, number in ID.items()}
    return {
        "version": "1.0",
        "added_tokens": [special_token(ID[text.encode()], text) for text in SPECIAL],
        "pre_tokenizer": bytewise,
        "post_processor": wrapping({BOS: _BOS_ID}, {}),
        "decoder": bytewise,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": _MERGES},
    }


def _describe(writer: GGUFWriter) -> None:
    from gguf import TokenType

    writer.add_vocab_size(SIZE)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_context_length(CONTEXT)
    writer.add_layer_norm_rms_eps(_EPSILON)
    writer.add_rope_freq_base(ROPE_BASE)
    writer.add_rope_dimension_count(HEAD_WIDTH)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([spelt(token) for token in TOKENS])
    ordinary = [TokenType.NORMAL] * (SIZE - len(SPECIAL))
    writer.add_token_types([*ordinary, *[TokenType.CONTROL] * len(SPECIAL)])
    writer.add_token_merges(_MERGES)
    writer.add_bos_token_id(_BOS_ID)
    writer.add_eos_token_id(_END_ID)
    writer.add_add_bos_token(True)
    writer.add_chat_template(TEMPLATE)
