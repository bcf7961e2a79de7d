"""`config.pbtxt`: whether it parses and is valid, and the backend and files that it names."""

from __future__ import annotations

from pytest_servecheck.artifacts.errors import ReadError, Unread
from pytest_servecheck.artifacts.files import children, is_present, size_of
from pytest_servecheck.artifacts.python_source import defines
from pytest_servecheck.core.errors import suggest
from pytest_servecheck.diagnosis.subject import Findings, listed
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.config_file import (
    CONFIG_FILE,
    UnknownField,
    read_config,
    used_names,
)
from pytest_servecheck.servers.triton.inspect.advice import missing_backend
from pytest_servecheck.servers.triton.inspect.config_rules import config_faults
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject
from pytest_servecheck.servers.triton.model_folder import (
    PLATFORMS,
    first_subfolder,
    python_code,
    served_versions,
)

_SYNTAX = "model.config-syntax"
_INVALID = "model.config-invalid"
_BACKEND = "model.backend"
# These never fill in a tensor that the config lists in part.
_NEED_WHOLE_TENSORS = ("onnxruntime", "pytorch", "ensemble", "caffe2", "paddle")


def check_syntax(model: TritonSubject) -> Findings:
    path = model.folder / CONFIG_FILE
    if not is_present(path):
        yield from _check_absence(model)
        return
    try:
        try:
            read_config(path)
        except UnknownField as error:
            is_listed = model.release is not None and not model.release.is_later
            if error.field not in facts.config_names() and (is_listed or error.is_near_miss):
                raise
            read_config(path, skip_unknown_fields=True)
            reason = f"{error.reason}, which may be newer than the installed tritonclient"
            raise Unread(path, reason, "Check its spelling.", error.line) from None
    except ReadError as error:
        yield model.fault(error, _SYNTAX)


def check_config(model: TritonSubject, backend: str | None) -> Findings:
    config, file = model.config, model.show(model.folder / CONFIG_FILE)
    may_be_partial = model.auto_completes and backend not in _NEED_WHOLE_TENSORS
    if may_be_partial and backend == "python":
        code = python_code(model.folder, config).values()
        may_be_partial = any(defines(tree, "auto_complete_config") for tree in code)
    for cause, fix in config_faults(config, model.folder.name, backend, may_be_partial):
        yield model.error(_INVALID, cause, file, fix)
    for name in dict.fromkeys(used_names(config)):
        first = facts.config_names().get(name, "")
        if model.release and first > model.release.tag:
            cause = f"Triton {model.release.tag} does not know {name}, which came in {first}."
            yield model.error(_SYNTAX, cause, file, f"Remove it, or use Triton {first} or later.")
    yield from _check_named_files(model)
    yield from _check_backend(model, backend)


def _check_absence(model: TritonSubject) -> Findings:
    names = [each.name for each in children(model.folder)]
    alike = [name for name in names if name.lower().startswith(("config.pb", "config.txt"))]
    evidence = f"{model.folder.name} holds {listed(names)}."
    if alike:
        cause = f"Triton reads only {CONFIG_FILE}, so it ignores {alike[0]}."
        yield model.warning("model.layout", cause, evidence, f"Rename it to {CONFIG_FILE}.")
    if not model.auto_completes:
        cause = f"There is no {CONFIG_FILE}, and this server does not complete configs."
        yield model.error("model.layout", cause, evidence, f"Write a {CONFIG_FILE}.")


def _check_named_files(model: TritonSubject) -> Findings:
    names = [each.label_filename for each in model.config.output if each.label_filename]
    samples = [each for warmup in model.config.model_warmup for each in warmup.inputs.values()]
    names += [f"warmup/{each.input_data_file}" for each in samples if each.input_data_file]
    for name in names:
        try:
            size_of(model.folder / name)
        except ReadError as error:
            yield model.fault(error, "model.layout")


def _check_backend(model: TritonSubject, backend: str | None) -> Findings:
    config = model.config
    evidence = f'platform: "{config.platform}", backend: "{config.backend}"'
    versions = served_versions(model.folder, config)
    if backend is None:
        if config.platform:
            fix = suggest(config.platform, [*PLATFORMS, "ensemble"])
            if facts.backend_span(config.platform):
                fix = f'Write backend: "{config.platform}" in its place.'
            yield model.beyond_release(
                _BACKEND, f"Triton has no platform {config.platform!r}.", evidence, fix
            )
        elif versions:
            yield model.error(
                _BACKEND,
                "Triton cannot tell the backend: no config names one, and no file name shows it.",
                f"It looks only in {model.show(first_subfolder(model.folder) or versions[0])}, the "
                "first folder by name, for model.onnx, model.pt, model.py and the like.",
                f"Set backend in {CONFIG_FILE}, and default_model_filename for another name.",
            )
        return
    owners = {owner for owner, _ in PLATFORMS.values()}
    if config.platform and backend in owners and PLATFORMS.get(config.platform, "?")[0] != backend:
        cause = f"The platform {config.platform!r} does not belong to the {backend} backend."
        yield model.error(_BACKEND, cause, evidence, "Keep only `backend`.")
    # A model may bring its own backend.
    library = f"libtriton_{backend}.so"
    if any(is_present(place / library) for place in (model.folder, *versions)):
        return
    missing = missing_backend(backend, model.release)
    if backend == "caffe2" and missing:
        severity = model.error if model.setup.server else model.warning
        yield severity(_BACKEND, missing[0], evidence, missing[1])
    elif model.image and missing:
        severity = model.warning if facts.other_image(backend) else model.error
        yield severity(_BACKEND, missing[0], evidence, missing[1])
    elif model.setup.stock_image and not (facts.backend_span(backend) or missing):
        cause = f"No Triton image is known to have a backend named {backend!r}."
        fix = f"Make sure that the server has it. {suggest(backend, [*owners, 'python'])}"
        yield model.warning(_BACKEND, cause, evidence, fix)
