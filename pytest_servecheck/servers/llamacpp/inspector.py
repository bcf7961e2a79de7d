"""llama.cpp, as `inspect`, `explain` and `init` see it."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.files import is_folder, uncluttered
from pytest_servecheck.diagnosis.subject import Findings, Subject
from pytest_servecheck.servers.text.inspector import TextInspector


class LlamaCppInspector(TextInspector):
    newest = "9222"
    defects = Path(__file__).with_name("defects")
    more_logging = "llama-server logs more with --verbose."

    image_name = r"llama[.-]?cpp|llama-server"
    command = "llama-server"
    other_images = r"llama\.cpp:light"
    image_tag = r"server-cuda-b(\d+)"
    managed_flags = (
        r"(--(host|port|model|model-url|hf-\w+|alias|api-key[\w-]*|ssl-[\w-]+|embeddings?|log-file)"
        r"|-(m|mu|hf\w?|a))(=|$)"
    )
    portable_flags = (
        r"(--(ctx-size|parallel|u?batch-size|n-predict|threads|jinja|chat-template|pooling|temp"
        r"|cache-type-[kv]|top-[kp]|min-p|seed)|-(c|np|u?b|n|t|ct[kv]))(=|$)"
    )
    managed_variables = r"LLAMA_(ARG_(HOST|PORT|MODEL\w*|HF_\w+|ALIAS|EMBEDDINGS)|API_KEY|CACHE)"

    def text_models_in(self, folder: Path) -> list[Path]:
        return list(filter(self.is_mine, super().text_models_in(folder)))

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
