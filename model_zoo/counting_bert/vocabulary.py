"""The embedder's tokens, texts whose tokens are known, and how to read them off an embedding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pytest_servecheck.core.tensors import Array

PAD, UNK, CLS, SEP, MASK = SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"
# The Hangul syllable "han" as Unicode decomposes it.
_HAN = "\u1112 ##\u1161 ##\u11ab"

# By name: a text, and what BERT's uncased WordPiece makes of it.
TEXTS = {
    "plain": ("red fox red hen", "red fox red hen"),
    "upper-case": ("RED Fox", "red fox"),
    "word-pieces": ("foxes hens", "fox ##es hen ##s"),
    "unknown-word": ("red zebra", f"red {UNK}"),
    "punctuation": ("red, fox!", "red , fox !"),
    "symbols": ("red+fox=$hen", "red + fox = $ hen"),
    "curly-apostrophe": (f"fox{_APOSTROPHE}s", f"fox {_APOSTROPHE} s"),
    "white-space": (" red\t\tfox\n\N{NO-BREAK SPACE}hen ", "red fox hen"),
    "invisible": ("re\N{SOFT HYPHEN}d fo\N{ZERO WIDTH SPACE}x", "red fox"),
    "accents": ("Crème brûlée", "creme brulee"),
    "combining-accents": ("cre\N{COMBINING GRAVE ACCENT}me", "creme"),
    "german": ("Über Straße", "uber straße"),
    "chinese": ("red茶fox", "red 茶 fox"),
    "korean": ("한", _HAN),
    # Its vowel sign is a mark with no width of its own, which goes as an accent does.
    "hindi": ("कुल", "क ##ल"),
    "emoji": ("red 🍵", f"red {UNK}"),
}

_WORDS = (token for _, tokens in TEXTS.values() for token in tokens.split())
TOKENS = tuple(dict.fromkeys([*SPECIAL, *_WORDS]))
# Each token has an axis in either half, +1 and -1, so that layer norm only scales it.
WIDTH = 128
HALF = WIDTH // 2


def wrapped(tokens: str) -> list[str]:
    return [CLS, *tokens.split(), SEP]


def embedding_of(tokens: Sequence[str]) -> Array:
    """The mean of these tokens' states, at length 1."""
    counts = np.zeros(HALF)
    for token, times in Counter(tokens).items():
        counts[TOKENS.index(token)] = times
    both = np.concatenate([counts, -counts])
    return both / float(np.linalg.norm(both))


def tokens_in(embedding: Array) -> Counter[str]:
    """The counts, taking the rarest token to have come once."""
    shares = embedding[: len(TOKENS)]
    present = shares > max(shares.max(), 0) / 1000
    if not present.any():
        return Counter()
    counts = np.rint(shares / shares[present].min())
    return Counter({token: int(n) for token, n in zip(TOKENS, counts, strict=True) if n > 0})
