"""vLLM, as `inspect`, `explain` and `init` see it."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.files import is_folder, is_present
from pytest_servecheck.diagnosis.subject import Findings, Subject
from pytest_servecheck.servers.text.inspector import TextInspector


def folders_first(folder: Path) -> list[Path]:
    """A Hugging Face folder may have GGUF files of itself in it."""
    from pytest_servecheck.artifacts.text_metadata import is_model_folder
    from pytest_servecheck.servers.text.model_paths import weights_in

    return [folder] if is_model_folder(folder) else weights_in(folder)


class VllmInspector(TextInspector):
    newest = "0.32.0"
    defects = Path(__file__).with_name("defects")
    more_logging = "vLLM logs more with VLLM_LOGGING_LEVEL=DEBUG in its environment."

    image_name = r"vllm(-openai)?(-\w+)?"
    command = "vllm serve"
    other_images = r"vllm-(router|operator)"
    image_tag = "v(.+)"
    takes_model_first = True
    managed_flags = r"--(host|port|model|served.model.name|api.key|ssl.[\w-]+|download.dir)(=|$)"
    managed_variables = "VLLM_(API_KEY|HOST_IP|PORT|CACHE_ROOT)|HF_HOME"

    def text_models_in(self, folder: Path) -> list[Path]:
        return list(filter(is_folder, super().text_models_in(folder)))

    def is_mine(self, path: Path) -> bool:
        """One that also has an exported graph may be meant for any server."""
        is_whole = all(is_present(path / name) for name in ("config.json", "tokenizer_config.json"))
        return is_whole and not any(path.glob("*.onnx"))

    def models_within(self, folder: Path) -> list[Path]:
        return folders_first(folder)

    def check_text_model(self, model: Subject) -> Findings:
        from pytest_servecheck.servers.text.inspect import FORMAT

        if is_folder(model.folder):
            yield from super().check_text_model(model)
        else:
            place = model.show(model.folder)
            cause = f"{place} is a file, and servecheck gives vLLM only Hugging Face folders."
            yield model.error(FORMAT, cause, place, "Name the folder that it was converted from.")
