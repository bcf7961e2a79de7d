"""One model: its config, its versions, and each file in them by its format."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError, Unread
from pytest_servecheck.artifacts.files import (
    children,
    files_below,
    head_of,
    is_folder,
    is_lfs_pointer,
    is_present,
    require_content,
)
from pytest_servecheck.artifacts.saved_model import GRAPH_FILE
from pytest_servecheck.core.files import has_content
from pytest_servecheck.diagnosis.checks import contents
from pytest_servecheck.diagnosis.checks.contents import WEIGHT_SUFFIXES, check_opaque, format_of
from pytest_servecheck.diagnosis.checks.layout import places_with_exports
from pytest_servecheck.diagnosis.subject import Findings, Subject, listed, placeholder_in
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.config_file import CONFIG_FILE, empty_config
from pytest_servecheck.servers.triton.inspect import (
    caffe2,
    config,
    config_traps,
    ensemble,
    layout,
    libraries,
    onnx,
    paddle,
    python,
    release_rules,
    tensorflow,
    torch,
)
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject
from pytest_servecheck.servers.triton.model_folder import (
    backend_of,
    config_of,
    model_file,
    served_versions,
)

Check = Callable[[TritonSubject, Path], Findings]

_CHECKS: Mapping[str, Check] = {
    **contents.CHECKS,
    ".graphdef": tensorflow.check_frozen_graph,
    ".netdef": caffe2.check_nets,
    ".onnx": onnx.check_onnx,
    ".pdmodel": paddle.check_program,
    ".pt": torch.check_torchscript,
    ".py": python.check_code,
    ".savedmodel": tensorflow.check_saved_model,
    ".so": libraries.check_library,
    ".tar.gz": python.check_archive,
}
_FORMATS = {"caffe2": ".netdef", "tensorrt": ".plan"}
_NEED_NO_FILE = ("identity", "repeat", "square")


def check_model(subject: Subject) -> Findings:
    parsed = config_of(subject.folder)
    model = TritonSubject(subject.folder, subject.setup, parsed or empty_config())
    if not layout.is_for_triton(model.folder, model.setup):
        for place in places_with_exports(model.folder):
            yield from model.guarded(check_export(model, place))
        return
    yield from config.check_syntax(model)
    yield from layout.check_links(model)
    yield from layout.check_versions(model)
    if is_present(model.folder / CONFIG_FILE) and parsed is None:
        # Without the config there is no telling which files matter.
        return
    backend = backend_of(model.folder, model.config)
    yield from config.check_config(model, backend)
    yield from release_rules.check_release_rules(model, backend)
    yield from config_traps.check_config_traps(model, backend)
    yield from libraries.check_declared(model)
    if backend == "ensemble":
        yield from ensemble.check_ensemble(model)
        return
    if backend == "python":
        yield from python.check_regions(model, [model.folder])
    for version in filter(is_folder, served_versions(model.folder, model.config)):
        try:
            yield from _check_version(model, version, backend)
        except ReadError as error:
            yield model.fault(error)


def check_export(model: TritonSubject, path: Path) -> Findings:
    return contents.check_export(model, path, _CHECKS)


def _check_version(model: TritonSubject, version: Path, backend: str | None) -> Findings:
    if backend in _NEED_NO_FILE:
        return
    main = model_file(version, model.config)
    if main and backend and not (facts.backend_span(backend) or is_present(main)):
        # Only that backend knows whether it opens default_model_filename.
        main = None
    if backend == "paddle":
        yield from model.guarded(paddle.check_version(model, version))
    elif main is None:
        if backend:
            yield model.fault(Unread(version, f"is for the {backend} backend, which has no reader"))
    elif not is_present(main):
        yield from _missing_file(model, version, main, backend)
    else:
        yield from model.guarded(_check_of_backend(model, backend, main)(model, main))
        for name in model.config.cc_model_filenames.values():
            yield from model.guarded(check_opaque(model, version / name))
    # Code may open any file beside it; another backend opens only those that were just checked.
    is_code = main is not None and main.suffix == ".py"
    for entry in files_below(version):
        if isinstance(entry, ReadError):
            yield replace(model.fault(entry), severity="warning")
        elif entry != main and not _is_special(entry):
            # Triton passes over a broken link here, so it matters only in place of a model's file.
            may_be_opened = (
                has_content(entry) or format_of(entry) or entry.suffix in WEIGHT_SUFFIXES
            )
            for finding in model.guarded(_check_other_file(model, entry, is_code)):
                yield finding if is_code and may_be_opened else replace(finding, severity="warning")


def _is_special(path: Path) -> bool:
    """True for a socket, a pipe or a device."""
    return os.path.exists(path) and not has_content(path)  # noqa: PTH110 (never raises)


def _check_of_backend(model: TritonSubject, backend: str | None, main: Path) -> Check:
    if backend == "python" or (backend == "pytorch" and main.suffix == ".py"):
        return python.check_code
    if backend == "tensorflow":
        frozen = model.config.platform == "tensorflow_graphdef" or main.suffix == ".graphdef"
        return _CHECKS[".graphdef" if frozen else ".savedmodel"]
    if backend == "pytorch" and main.suffix != ".pt2":
        return torch.check_torchscript
    if backend == "onnxruntime":
        return onnx.check_served_onnx
    return _CHECKS[_FORMATS[backend]] if backend in _FORMATS else check_opaque


def _missing_file(model: TritonSubject, version: Path, main: Path, backend: str | None) -> Findings:
    names = [each.name for each in children(version)]
    name = model.config.default_model_filename or main.name
    cause = f"The {backend} backend opens {model.show(main)}, which is missing."
    fix = f"Put the model there as {name}, or set default_model_filename."
    if placeholder := placeholder_in(name):
        cause += f" {placeholder} looks like an unexpanded placeholder."
    elif GRAPH_FILE in names and backend == "tensorflow":
        cause += " The SavedModel lies in the version folder itself, as TensorFlow Serving wants."
        fix = f"Move it into {model.show(main)}/."
    elif alike := [each for each in names if Path(each).suffix.lower() == main.suffix]:
        fix = f'Rename {alike[0]} to {name}, or set default_model_filename: "{alike[0]}".'
    yield model.error("model.layout", cause, f"{model.show(version)} holds {listed(names)}.", fix)


def _check_other_file(model: TritonSubject, entry: Path, is_code: bool) -> Findings:
    head, kind = head_of(entry), format_of(entry)
    if kind in (".pkl", ".so", ".safetensors") or (is_code and kind in (".onnx", ".pdmodel")):
        # The config describes the code, not the files that it opens.
        yield from _CHECKS[kind](python.as_its_own_runtime(model), entry)
    elif entry.suffix in WEIGHT_SUFFIXES or kind not in ("", ".py"):
        if is_code and kind != ".tar.gz":
            yield from check_opaque(model, entry)
        require_content(entry)
    elif is_lfs_pointer(head):
        require_content(entry)
