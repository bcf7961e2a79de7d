"""The server's own files: its list of models, and batching parameters. Both are text protobufs."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import StartOptions

# Folders of the repository that are no models.
CONFIG_FOLDER, CONFIG_FILE = ".servecheck-config", "models.config"
BATCHING_FOLDER, BATCHING_FILE = ".servecheck-batching", "batching_params.pbtxt"
# In a version's folder.
TFLITE_FILE = "model.tflite"


def model_list(repository: str, models: Mapping[str, str]) -> str:
    """`models` has, for each name, the further fields of its entry."""
    entries = "".join(
        f"  config {{ name: {_quoted(name)} base_path: {_quoted(f'{repository}/{name}')} "
        f'model_platform: "tensorflow" {fields} }}\n'
        for name, fields in models.items()
    )
    return f"model_config_list {{\n{entries}}}\n"


def config_files(repository: str, models: Mapping[str, str]) -> Files:
    return {CONFIG_FILE: model_list(repository, models).encode()}


@dataclass(frozen=True)
class BatchingParameters:
    max_batch: int
    delay_s: float
    allowed_sizes: tuple[int, ...] = ()
    pad: bool = False

    def text(self) -> bytes:
        lines = [
            f"max_batch_size {{ value: {self.max_batch} }}",
            f"batch_timeout_micros {{ value: {round(self.delay_s * 1e6)} }}",
            f"pad_variable_length_inputs: {str(self.pad).lower()}",
            *(f"allowed_batch_sizes: {size}" for size in self.allowed_sizes),
        ]
        return "".join(f"{line}\n" for line in lines).encode()

    def for_every_model(self) -> StartOptions:
        """A server that has these as its --batching_parameters_file."""
        return StartOptions(staged={BATCHING_FOLDER: {BATCHING_FILE: self.text()}})


def is_on(flag: str, arguments: Sequence[str], default: bool = False) -> bool:
    """The last use of a flag wins."""
    uses = [each.partition("=") for each in arguments]
    values = [value for name, _, value in uses if name == f"--{flag}"]
    return values[-1].lower() in ("", "true", "1") if values else default


def batches_every_model(arguments: Sequence[str]) -> bool:
    per_model = is_on("enable_per_model_batching_parameters", arguments)
    return is_on("enable_batching", arguments) and not per_model


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
