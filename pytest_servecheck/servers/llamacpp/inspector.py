"""llama.cpp, as `inspect` and `explain` see it."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.files import is_folder, uncluttered
from pytest_servecheck.diagnosis.subject import Findings, Subject
from pytest_servecheck.servers.text.inspector import TextInspector


class LlamaCppInspector(TextInspector):
    newest = "9222"
    defects = Path(__file__).with_name("defects")
    more_logging = "llama-server logs more with --verbose."

    def is_mine(self, path: Path) -> bool:
        return path.suffix.lower() == ".gguf"

    def owns_path(self, path: Path) -> bool:
        """A folder with a Modelfile is meant for another server."""
        inner = uncluttered(path)
        beside = [
            *inner,
            *(file for each in filter(is_folder, inner) for file in uncluttered(each)),
        ]
        return super().owns_path(path) and not any("modelfile" in e.name.lower() for e in beside)

    def check_text_model(self, model: Subject) -> Findings:
        from pytest_servecheck.servers.text.inspect import FORMAT

        if is_folder(model.folder):
            place = model.show(model.folder)
            cause = f"{place} is a Hugging Face folder, and llama.cpp reads only GGUF."
            yield model.error(FORMAT, cause, place, "Convert it with convert_hf_to_gguf.py.")
        else:
            yield from super().check_text_model(model)
