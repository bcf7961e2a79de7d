"""A parameter is honoured or refused, and no input is cut without a word."""

from __future__ import annotations

import numpy as np

from pytest_servecheck.conformance.embeddings.support import LEAST_COSINE, assert_embeds
from pytest_servecheck.conformance.support import CLIENT_ERRORS, cases, expect
from pytest_servecheck.conformance.text_support import (
    EMBEDDING_PARAMETERS,
    assert_refused,
    is_honoured,
    text_rule,
)
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.counting_bert import EMBEDDER
from pytest_servecheck.model_zoo.counting_bert.vocabulary import TOKENS, embedding_of, wrapped
from pytest_servecheck.protocols.text.embeddings import cosine

_TEXT = "red fox fox"


def _words(count: int) -> str:
    """Its first and last words come nowhere else, so a cut at either end shows."""
    half = count // 2 - 1
    return " ".join(["fox", *["red"] * half, *["creme"] * half, "hen"])


@text_rule("embeddings.dimensions", source=EMBEDDING_PARAMETERS)
def test_dimensions_shortens_the_vector(embedder: ServedModel) -> None:
    """`dimensions` gives the first so many values, at length 1, or is refused."""
    if is_honoured(answer := embedder.embed({"input": _TEXT, "dimensions": 32})):
        sizes = [len(each) for each in answer.vectors]
        observed = f"The reply has embeddings of {sizes} values; expected one of 32."
        expect(sizes == [32], "ignored", observed, answer.exchange)
        vector, expected = answer.vectors[0], embedding_of(wrapped(_TEXT))[:32]
        is_right = (
            cosine(vector, expected) >= LEAST_COSINE and abs(np.linalg.norm(vector) - 1) < 0.01
        )
        observed = "The values are not the embedding's first 32, at length 1."
        expect(is_right, "wrong vector", observed, answer.exchange)


@text_rule("embeddings.base64", source=EMBEDDING_PARAMETERS)
def test_base64_holds_the_same_vector(embedder: ServedModel) -> None:
    """The encoding `base64` gives the embedding as little-endian float32, or is refused."""
    if is_honoured(answer := embedder.embed({"input": _TEXT, "encoding_format": "base64"})):
        assert_embeds(answer, [_TEXT], "wrong vector")
        is_text = isinstance(answer.documents[0]["data"][0]["embedding"], str)
        expect(is_text, "ignored", "The embedding came as a list of numbers.", answer.exchange)


@text_rule("embeddings.token-ids", source=EMBEDDING_PARAMETERS)
def test_token_ids_are_taken_as_they_are(embedder: ServedModel) -> None:
    """An input of token ids is embedded as it is, or is refused."""
    ids = [TOKENS.index(token) for token in wrapped(_TEXT)]

    if is_honoured(answer := embedder.embed({"input": [ids]})):
        assert_embeds(answer, [_TEXT])


@text_rule("embeddings.long-input", source=EMBEDDING_PARAMETERS)
def test_long_input_is_embedded_whole(embedder: ServedModel) -> None:
    """A text that nearly fills the model's context is embedded whole."""
    text = _words(EMBEDDER.context - 8)

    assert_embeds(embedder.embed({"input": text}), [text], "input cut")


@text_rule("embeddings.input-too-long", source=EMBEDDING_PARAMETERS, risk="malformed")
@cases("words", {"a-little": EMBEDDER.context + 20, "by-far": EMBEDDER.context * 4})
def test_input_is_never_cut(embedder: ServedModel, words: int) -> None:
    """A text that is too long gets a client error, and is never cut without a word."""
    answer = embedder.embed({"input": _words(words)})

    assert_embeds(embedder.embed({"input": _TEXT}), [_TEXT], "next request fails")
    if is_honoured(answer):
        assert_embeds(answer, [_words(words)], "input cut")


@text_rule(
    "embeddings.malformed", source=f"{EMBEDDING_PARAMETERS}; {CLIENT_ERRORS}", risk="malformed"
)
@cases("given", {"no-input": None, "empty-list": [], "object": {"text": _TEXT}})
def test_malformed_input_is_refused(embedder: ServedModel, given: object) -> None:
    """An input that is no text or list of texts gets a client error, and the next is answered."""
    answer = embedder.embed({"input": given})

    assert_embeds(embedder.embed({"input": _TEXT}), [_TEXT], "next request fails")
    assert_refused(answer)
