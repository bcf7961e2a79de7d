"""A model that generates text or embeds it, apart from any server's layout."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pytest_servecheck.core.files import Files

Task = Literal["generation", "embeddings"]


@dataclass(frozen=True)
class TextModel:
    """One of the zoo's. Its files are written only when a server asks for them."""

    name: str
    task: Task
    # The fault that the model exposes.
    purpose: str
    # The most tokens that it takes.
    context: int
    gguf: Callable[[], bytes]
    # As a Hugging Face folder has them, with the weights in safetensors.
    folder: Callable[[], Files]
