"""An embedding is that of the text's own tokens, pooled and scaled as the model's files say."""

from __future__ import annotations

import numpy as np

from pytest_servecheck.conformance.embeddings.support import assert_embeds
from pytest_servecheck.conformance.support import cases, expect
from pytest_servecheck.conformance.text_support import (
    EMBEDDING,
    EMBEDDING_PARAMETERS,
    OLLAMA,
    TEI,
    assert_official_client_reads,
    text_rule,
)
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.counting_bert.vocabulary import TEXTS, wrapped

_RESPONSE = f"{EMBEDDING.rpartition('/')[0]}/create_embedding_response.py"
_BERT = "google-research/bert:tokenization.py"


@text_rule("embeddings.pooling", source=f"{EMBEDDING}; {TEI}/642")
def test_embedding_is_the_mean_of_its_tokens(embedder: ServedModel) -> None:
    """An embedding is pooled as the model's files say: here, the mean over all its tokens."""
    text = "red red red fox hen"

    assert_embeds(embedder.embed({"input": text}), [text], "wrong vector")


@text_rule("embeddings.tokenisation", source=f"{_BERT}; {OLLAMA}/15609; {OLLAMA}/13942")
@cases("known", TEXTS)
def test_text_gets_the_models_tokens(embedder: ServedModel, known: tuple[str, str]) -> None:
    """A text gets the tokens that the model's own tokenizer makes of it."""
    text, tokens = known

    assert_embeds(embedder.embed({"input": text}), [tokens])


@text_rule("embeddings.normalised", source=f"{EMBEDDING}; {TEI}/642")
def test_embedding_has_length_1(embedder: ServedModel) -> None:
    """An embedding has length 1, as the API's have, so that a dot product is a cosine."""
    answer = embedder.embed({"input": ["red", "red fox hen hen"]}).require_ok()

    lengths = [round(float(np.linalg.norm(each)), 2) for each in answer.vectors]
    observed = f"The two embeddings have the lengths {lengths}."
    expect(lengths == [1, 1], "not normalised", observed, answer.exchange)


@text_rule("embeddings.usage", source=_RESPONSE)
@cases("texts", {"one": ["red fox"], "batch": ["red fox", "hen", "red red hen"]})
def test_usage_counts_the_tokens(embedder: ServedModel, texts: list[str]) -> None:
    """`usage` counts the tokens of all inputs, with or without the special ones."""
    answer = embedder.embed({"input": texts}).require_ok()

    whole = sum(len(wrapped(text)) for text in texts)
    allowed, found = (whole, whole - 2 * len(texts)), answer.usage.get("prompt_tokens")
    observed = f"usage.prompt_tokens is {found}; expected {allowed[0]} or {allowed[1]}."
    expect(found in allowed, "wrong count" if found else "no usage", observed, answer.exchange)


@text_rule("embeddings.official-client", source=f"{_RESPONSE}; {EMBEDDING_PARAMETERS}")
def test_official_client_reads_each_reply(embedder: ServedModel) -> None:
    """The official `openai` client reads a reply, also in the encoding that it asks for itself."""
    body = {"input": ["red fox", "hen"]}

    answers = {
        f"a request for {encoding}": embedder.embed(body, encoding_format=encoding).require_ok()
        for encoding in ("float", "base64")
    }

    assert_official_client_reads(answers)
