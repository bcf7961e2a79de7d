"""A text's embedding does not depend on the texts beside it."""

from __future__ import annotations

from pytest_servecheck.conformance.embeddings.support import assert_embeds
from pytest_servecheck.conformance.text_support import EMBEDDING, OLLAMA, TEI, at_once, text_rule
from pytest_servecheck.harness.served import ServedModel


def _text(number: int) -> str:
    """No two have their words in the same proportion."""
    return " ".join(["red"] * (number % 8 + 1) + ["fox"] * (number // 8 + 1))


@text_rule("embeddings.order", source=f"{EMBEDDING}; {OLLAMA}/6187")
def test_each_vector_has_its_inputs_index(embedder: ServedModel) -> None:
    """Each embedding of a large batch has the index of its text, also where a text comes twice."""
    texts = [_text(number * 7 % 40) for number in range(44)]

    assert_embeds(embedder.embed({"input": texts}), texts, "wrong vector")


@text_rule("embeddings.padding", source=f"{TEI}/642")
def test_short_text_is_unchanged_beside_a_long_one(embedder: ServedModel) -> None:
    """A short text has the same embedding beside a long one as alone."""
    texts = ["hen", " ".join(["red", "fox"] * 60), "red"]

    assert_embeds(embedder.embed({"input": texts}), texts, "wrong vector")


@text_rule("embeddings.concurrent", source=f"{OLLAMA}/6262")
def test_callers_get_their_own_vectors(embedder: ServedModel) -> None:
    """Callers at the same time each get the embeddings of their own texts."""

    def texts_of(caller: int) -> list[str]:
        return [_text(3 * caller + place) for place in range(3)]

    answers = at_once(lambda caller: embedder.embed({"input": texts_of(caller)}), 12)

    for caller, answer in enumerate(answers):
        assert_embeds(answer, texts_of(caller), "wrong vector")
