"""`config.pbtxt` on its own, by the rules of `model_config_utils.cc` in Triton's core."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pytest_servecheck.artifacts.config import (
    CONFIG_FILE,
    Config,
    UnknownField,
    datatype_name,
    read_config,
    used_names,
)
from pytest_servecheck.artifacts.errors import ReadError, Unread
from pytest_servecheck.artifacts.files import children, is_present, require_content
from pytest_servecheck.artifacts.repository import PLATFORMS, python_code, served_versions
from pytest_servecheck.core.errors import suggest
from pytest_servecheck.diagnosis.advice import missing_backend
from pytest_servecheck.diagnosis.checks.python import defines
from pytest_servecheck.diagnosis.subject import Findings, Subject, listed, shape_text
from pytest_servecheck.servers.triton import facts

_SYNTAX = "model.config-syntax"
_INVALID = "model.config-invalid"
_BACKEND = "model.backend"
# These never fill in a tensor that the config lists in part.
_NEED_WHOLE_TENSORS = ("onnxruntime", "pytorch", "ensemble", "caffe2", "paddle")

# Cause and fix.
_Faults = Iterator[tuple[str, str]]


def check_syntax(model: Subject) -> Findings:
    path = model.folder / CONFIG_FILE
    if not is_present(path):
        yield from _check_absence(model)
        return
    try:
        try:
            read_config(path)
        except UnknownField as error:
            if error.field not in facts.config_names() and (model.release or error.is_near_miss):
                raise
            read_config(path, skip_unknown_fields=True)
            reason = f"{error.reason}, which may be newer than the installed tritonclient"
            raise Unread(path, reason, "Check its spelling.", error.line) from None
    except ReadError as error:
        yield model.fault(error, _SYNTAX)


def check_config(model: Subject, backend: str | None) -> Findings:
    config, file = model.config, model.show(model.folder / CONFIG_FILE)
    may_be_partial = model.auto_completes and backend not in _NEED_WHOLE_TENSORS
    if may_be_partial and backend == "python":
        code = python_code(model.folder, config).values()
        may_be_partial = any(defines(tree, "auto_complete_config") for tree in code)
    faults = [*_model_faults(model), *_scheduler_faults(config)]
    for side in ("input", "output"):
        for tensor in getattr(config, side):
            label = f"The {side} {tensor.name!r}"
            faults += [
                (f"{label} {cause}", fix)
                for cause, fix in _tensor_faults(tensor, config, may_be_partial)
            ]
    for cause, fix in faults:
        yield model.error(_INVALID, cause, file, fix)
    for name in dict.fromkeys(used_names(config)):
        first = facts.config_names().get(name, "")
        if model.release and first > model.release.tag:
            cause = f"Triton {model.release.tag} does not know {name}, which came in {first}."
            yield model.error(_SYNTAX, cause, file, f"Remove it, or use Triton {first} or later.")
    for side in config.output:
        if side.label_filename:
            yield from _check_labels(model, side.label_filename)
    yield from _check_backend(model, backend)


def _check_absence(model: Subject) -> Findings:
    names = [each.name for each in children(model.folder)]
    alike = [name for name in names if name.lower().startswith(("config.pb", "config.txt"))]
    evidence = f"{model.folder.name} holds {listed(names)}."
    if alike:
        cause = f"Triton reads only {CONFIG_FILE}, so it ignores {alike[0]}."
        yield model.warning("model.layout", cause, evidence, f"Rename it to {CONFIG_FILE}.")
    if not model.auto_completes:
        cause = f"There is no {CONFIG_FILE}, and this server does not complete configs."
        yield model.error("model.layout", cause, evidence, f"Write a {CONFIG_FILE}.")


def _check_labels(model: Subject, name: str) -> Findings:
    try:
        if not is_present(path := model.folder / name):
            require_content(path)
    except ReadError as error:
        yield model.fault(error, "model.layout")


def _check_backend(model: Subject, backend: str | None) -> Findings:
    config = model.config
    evidence = f'platform: "{config.platform}", backend: "{config.backend}"'
    versions = served_versions(model.folder, config)
    if backend is None:
        if config.platform:
            fix = suggest(config.platform, [*PLATFORMS, "ensemble"])
            if facts.backend_span(config.platform):
                fix = f'Write backend: "{config.platform}" in its place.'
            yield model.error(
                _BACKEND, f"Triton has no platform {config.platform!r}.", evidence, fix
            )
        elif versions:
            yield model.error(
                _BACKEND,
                "Triton cannot tell the backend: no config names one, and no file name shows it.",
                f"{model.show(versions[-1])} holds none of model.onnx, model.pt, model.py, "
                "model.plan and model.savedmodel/.",
                f"Give the model that name, or set backend and default_model_filename in "
                f"{CONFIG_FILE}.",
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


def _model_faults(model: Subject) -> _Faults:
    config, name = model.config, model.folder.name
    if config.name and config.name != name:
        yield (
            f"The config is named {config.name!r} and its folder {name!r}; they must be equal.",
            "Remove `name`, which then follows the folder.",
        )
    if config.max_batch_size < 0:
        yield "max_batch_size is negative.", "Write 0 for a model with no batch axis."
    for group in config.instance_group:
        if group.gpus and group.kind in (group.KIND_CPU, group.KIND_MODEL):
            yield "An instance group that is not KIND_GPU lists gpus.", "Remove `gpus` from it."
    inputs = {each.name for each in config.input}
    for batch in (*config.batch_input, *config.batch_output):
        for source in set(batch.source_input) - inputs if inputs else ():
            yield f"source_input {source!r} is no input.", suggest(source, inputs)


def _scheduler_faults(config: Config) -> _Faults:
    limit, dynamic = config.max_batch_size, config.dynamic_batching
    for size in (
        *dynamic.preferred_batch_size,
        *config.sequence_batching.oldest.preferred_batch_size,
    ):
        if not 1 <= size <= limit:
            yield (
                f"preferred_batch_size {size} is not within 1 to max_batch_size, which is {limit}.",
                "Raise max_batch_size, or remove that size.",
            )
    if (
        dynamic.priority_levels
        and not 1 <= dynamic.default_priority_level <= dynamic.priority_levels
    ):
        yield "default_priority_level is not within 1 to priority_levels.", "Set it to one of them."
    if dynamic.preserve_ordering and dynamic.priority_levels > 1:
        yield "preserve_ordering allows only one priority level.", "Remove one of the two."
    stateful = config.HasField("sequence_batching") or config.model_transaction_policy.decoupled
    if stateful and config.response_cache.enable:
        yield "The response cache takes no sequence or decoupled model.", "Remove response_cache."
    if (config.platform == "ensemble") != config.HasField("ensemble_scheduling"):
        yield 'platform: "ensemble" and ensemble_scheduling go together.', "Set both or neither."


def _tensor_faults(tensor: Any, config: Config, may_be_partial: bool) -> _Faults:
    dims, reshape = list(tensor.dims), list(tensor.reshape.shape)
    if not tensor.name:
        yield "has no name.", "Give it one."
    if datatype_name(tensor) == "INVALID" and not may_be_partial:
        yield "has no data_type.", "Add one, such as TYPE_FP32."
    if not dims and not may_be_partial:
        yield "has no dims.", "For one value a row, write dims: [1] and reshape: { shape: [] }."
    if any(axis < 1 and axis != -1 for axis in (*dims, *reshape)):
        yield "has an axis that is neither positive nor -1.", "Write -1 for a variable axis."
    elif tensor.HasField("reshape") and dims:
        if not reshape and not config.max_batch_size and not may_be_partial:
            yield "is reshaped to a scalar, which needs max_batch_size above 0.", "Remove reshape."
        elif _fixed_runs(dims) != _fixed_runs(reshape):
            yield (
                f"has dims {shape_text(dims)} and reshape {shape_text(reshape)}, of unequal size.",
                "Make them hold the same number of values.",
            )
    if getattr(tensor, "format", 0) and dims and len(dims) != 3:
        yield "has an image format, which needs three dims.", "Remove `format`."


def _fixed_runs(shape: list[int]) -> list[int]:
    """The number of values before, between and after the variable axes."""
    cuts = [-1, *(at for at, axis in enumerate(shape) if axis == -1), len(shape)]
    return [math.prod(shape[start + 1 : end]) for start, end in pairwise(cuts)]
