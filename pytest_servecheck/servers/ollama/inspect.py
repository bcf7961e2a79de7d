"""Faults in a model for Ollama, which takes its template from the Modelfile."""

from __future__ import annotations

import re

from pytest_servecheck.diagnosis.subject import Findings, Subject
from pytest_servecheck.servers.ollama.modelfile import (
    Modelfile,
    is_modelfile,
    read_modelfile,
    weights_named,
)
from pytest_servecheck.servers.ollama.stored import metadata_of
from pytest_servecheck.servers.text.inspect import TEMPLATE, check_metadata, check_whole


def check_model(model: Subject) -> Findings:
    path, place = model.folder, model.show(model.folder)
    modelfile = read_modelfile(path) if is_modelfile(path) else Modelfile([path.name])
    for name in modelfile.sources:
        yield from check_whole(model, weights_named(name, path))
    for name in modelfile.adapters:
        weights_named(name, path)
    found, template = metadata_of(path), modelfile.request.get("template")
    # A renderer is a template that is built into Ollama.
    if "renderer" in modelfile.request:
        return
    yield from check_metadata(model, found, ())
    if found.embeds:
        return
    if template is None and found.template:
        yield model.warning(
            TEMPLATE,
            f"{place} has its template only in Jinja. Ollama 0.24.0 and earlier do not "
            "run that: they take the nearest of their own templates, or none.",
            place,
            "Give the model a Modelfile with a TEMPLATE.",
        )
    elif template and "{%" in template:
        cause = f"The TEMPLATE of {place} is in Jinja, and Ollama reads it as one of Go's."
        yield model.error(TEMPLATE, cause, place, "Rewrite it, with {{ range .Messages }}.")
    elif template and not re.search(r"\.(Prompt|Messages)\b", template):
        cause = (
            f"The TEMPLATE of {place} has no .Prompt or .Messages, so the model sees no question."
        )
        yield model.error(TEMPLATE, cause, place, "Put {{ .Prompt }} where the user's turn goes.")
    elif template and "\r\n" in template:
        cause = f"The TEMPLATE of {place} has Windows line ends, which go into each prompt."
        yield model.warning(TEMPLATE, cause, place, "Save the Modelfile with LF alone.")
