from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow_text

from pytest_servecheck.model_zoo.tokenizer import MODEL
from pytest_servecheck.model_zoo.writers import write_saved_model


def build(folder: Path) -> None:
    def serve(text: Any) -> Any:
        tokens, starts, _ = tensorflow_text.regex_split_with_offsets(text, r"\s+")
        return {"tokens": tokens.values, "starts": starts.values, "counts": tokens.row_lengths()}

    write_saved_model(folder, MODEL, serve)
