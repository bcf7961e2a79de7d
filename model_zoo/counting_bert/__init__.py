"""A one-layer BERT whose weights we write, so that its embedding counts the tokens that it got."""

from __future__ import annotations

from pytest_servecheck.core.text_model import TextModel
from pytest_servecheck.model_zoo.counting_bert.files import CONTEXT, folder, gguf

EMBEDDER = TextModel(
    name="servecheck-embedder",
    task="embeddings",
    purpose="Shows which tokens the server made of a text, and how it pooled them.",
    context=CONTEXT,
    gguf=gguf,
    folder=folder,
)
