"""What the embedder's vectors must be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pytest_servecheck.conformance.support import expect
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.model_zoo.counting_bert.vocabulary import (
    CLS,
    PAD,
    SEP,
    WIDTH,
    embedding_of,
    tokens_in,
    wrapped,
)
from pytest_servecheck.protocols.text.embeddings import Embeddings, cosine

# One token more among 250 costs 0.00001 at least, and rounding to 16 bits less than a tenth of it.
LEAST_COSINE = 0.999_998


def assert_embeds(answer: Embeddings, texts: Sequence[str], symptom: str = "wrong tokens") -> None:
    """Each of `texts` is the tokens of one input, with spaces between them."""
    __tracebackhide__ = True
    count = len(answer.require_ok().vectors)
    observed = f"The reply has {count} embeddings; expected {len(texts)}."
    expect(count == len(texts), "wrong number of vectors", observed, answer.exchange)
    for index, (vector, text) in enumerate(zip(answer.vectors, texts, strict=True)):
        observed = f"The embedding has {len(vector)} values; expected {WIDTH}."
        expect(len(vector) == WIDTH, "wrong size", observed, answer.exchange)
        tokens = wrapped(text)
        if (found := cosine(vector, embedding_of(tokens))) < LEAST_COSINE:
            seen = tokens_in(vector)
            which = f" of input {index}" * (count > 1)
            raise CheckFailed(
                symptom,
                f"The embedding{which} has a cosine of {found:.4f} to the right one. It counts "
                f"the tokens {_shown(seen)}; expected {_shown(Counter(tokens))}.",
                cause=_cause(seen, Counter(tokens), symptom),
                evidence=answer.exchange,
            )


def _shown(counts: Counter[str]) -> str:
    return " ".join(f"{token}{f' (x{n})' * (n > 1)}" for token, n in counts.items()) or "none"


def _cause(seen: Counter[str], expected: Counter[str], symptom: str) -> str:
    if len(seen) == 1 and seen.keys() <= {CLS, SEP}:
        return "Likely: the server pools one token, where the model's files ask for the mean."
    if PAD in seen:
        return "Likely: the server's mean includes the padding."
    if symptom == "wrong tokens" and seen and seen != expected:
        return "Likely: the server's tokenisation of this text is not the model's."
    return ""
