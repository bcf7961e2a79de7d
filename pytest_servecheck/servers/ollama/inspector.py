"""Ollama, as `inspect`, `explain` and `init` see it."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_servecheck.diagnosis.subject import Findings, Subject
from pytest_servecheck.servers.text.inspector import TextInspector


class OllamaInspector(TextInspector):
    newest = "0.24.0"
    defects = Path(__file__).with_name("defects")
    more_logging = "Ollama logs more with OLLAMA_DEBUG=1 in its environment."

    image_name = "ollama"
    command = "ollama serve"
    managed_variables = "OLLAMA_(HOST|MODELS|ORIGINS)"

    def is_mine(self, path: Path) -> bool:
        return bool(re.fullmatch(r"(?i)modelfile(\..+)?|.+\.modelfile", path.name))

    def models_within(self, folder: Path) -> list[Path]:
        from pytest_servecheck.servers.ollama.stored import models_within

        return models_within(folder)

    def check_text_model(self, model: Subject) -> Findings:
        from pytest_servecheck.servers.ollama.inspect import check_model

        return check_model(model)
