"""The user's models as Ollama takes them: weights alone, or a Modelfile with its weights."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import uncluttered
from pytest_servecheck.artifacts.text_metadata import TextMetadata, facts_of, read_metadata
from pytest_servecheck.core.files import Files
from pytest_servecheck.servers.ollama.modelfile import (
    NAME,
    is_modelfile,
    read_modelfile,
    weights_named,
)
from pytest_servecheck.servers.text.model_paths import files_of, weights_in

# In a model's files, the folder of its adapter.
ADAPTER = "adapter/"


def models_within(folder: Path) -> list[Path]:
    """Weights that a Modelfile here or above names are no model of their own."""
    own, above = (list(filter(is_modelfile, uncluttered(at))) for at in (folder, folder.parent))
    named = {weights for each in (*own, *above) for weights in _named_by(each)}
    return [*own, *(each for each in weights_in(folder) if each not in named)]


def files_for(path: Path) -> Files:
    if not is_modelfile(path):
        return files_of(path)
    files: dict[str, Path | bytes] = {}
    # A Modelfile that cannot be read is for `model.files` to report.
    with suppress(ReadError):
        modelfile = read_modelfile(path)
        for prefix, names in (("", modelfile.sources), (ADAPTER, modelfile.adapters)):
            for weights in (weights_named(name, path) for name in names):
                files |= {prefix + name: file for name, file in files_of(weights).items()}
    return {**files, NAME: path}


def metadata_of(path: Path) -> TextMetadata:
    """Of a Modelfile, its template and stop strings take the place of the weights' own."""
    if not is_modelfile(path):
        return read_metadata(path)
    modelfile = read_modelfile(path)
    found, request = read_metadata(weights_named(modelfile.sources[0], path)), modelfile.request
    parameters = request.get("parameters", {})
    settings = {key.upper(): value for key, value in request.items() if key != "parameters"}
    settings |= {f"PARAMETER {key}": value for key, value in parameters.items()}
    return replace(
        found,
        template=request.get("template", found.template),
        stops=found.stops.union(parameters.get("stop", ())),
        facts={**found.facts, **facts_of(settings)},
    )


def _named_by(path: Path) -> list[Path]:
    with suppress(ReadError):
        modelfile = read_modelfile(path)
        return [weights_named(name, path) for name in (*modelfile.sources, *modelfile.adapters)]
    return []
