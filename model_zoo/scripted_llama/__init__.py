"""A one-layer Llama whose weights we write, so that its every answer is known."""

from __future__ import annotations

from pytest_servecheck.core.text_model import TextModel
from pytest_servecheck.model_zoo.scripted_llama.files import CONTEXT, folder, gguf

GENERATOR = TextModel(
    name="servecheck-generator",
    task="generation",
    purpose="Shows a prompt that was changed, and an answer that was cut, parsed or drawn wrongly.",
    context=CONTEXT,
    gguf=gguf,
    folder=folder,
)
