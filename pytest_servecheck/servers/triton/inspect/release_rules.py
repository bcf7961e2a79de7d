"""What Triton refuses in a config from some release on, or until one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from pytest_servecheck.artifacts.files import is_present
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.diagnosis.subject import Findings, listed
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.config_file import CONFIG_FILE
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject
from pytest_servecheck.servers.triton.model_folder import served_versions

_INVALID = "model.config-invalid"
_BACKEND = "model.backend"
# Source: INVALID_CHARS in src/pb_utils.h of triton-inference-server/python_backend.
_NOT_IN_A_STUBS_NAME = frozenset(";|&$`<>()[]{}\\\"'*?~#!")
_PYTHON_RUNTIME = "model.py"
# In NVIDIA's images, the only backend that has a Python runtime beside its library.
_HAS_PYTHON_RUNTIME = "pytorch"


def check_release_rules(model: TritonSubject, backend: str | None) -> Findings:
    if backend == "python" or _runtime(model) == _PYTHON_RUNTIME:
        yield from _check_names(model)
    yield from _check_labels(model)
    if backend and backend != "ensemble":
        yield from _check_runtime(model, backend)
    if model.config.platform == "torch_aoti" and _is_before(model, "torch-aoti"):
        first = facts.first_release("torch-aoti")
        cause = f"The platform torch_aoti came in Triton {first}."
        fix = f"Use Triton {first} or later, or export the model as TorchScript."
        yield model.error(_BACKEND, cause, _config(model), fix)


def _check_names(model: TritonSubject) -> Iterator[Finding]:
    """The backend starts a process under the name of the model, and of each instance."""
    groups = [group.name or model.folder.name for group in model.config.instance_group]
    names = [*(groups or [model.folder.name]), *[model.folder.name] * model.auto_completes]
    for name in dict.fromkeys(names):
        if odd := sorted(_NOT_IN_A_STUBS_NAME.intersection(name)):
            what = f"the Python backend refuses {' '.join(odd)} in the name {name}"
            fix = "Rename it with letters, digits, '_', '-' and '.'."
            yield from _refused_from(model, "plain-python-names", what, fix)


def _check_labels(model: TritonSubject) -> Iterator[Finding]:
    home = os.path.realpath(model.folder)
    for name in dict.fromkeys(each.label_filename for each in model.config.output):
        # Triton appends even an absolute path to the model's folder.
        path = f"{model.folder}/{name}"
        if (
            name
            and is_present(Path(path))
            and not Path(os.path.realpath(path)).is_relative_to(home)
        ):
            what = f"Triton refuses the label file {name}, which lies outside the model's folder"
            fix = "Put a copy of it beside the config. A link does not do."
            yield from _refused_from(model, "labels-inside", what, fix)


def _check_runtime(model: TritonSubject, backend: str) -> Iterator[Finding]:
    """The library is looked for in the version, the model and the backend's own folder."""
    runtime = _runtime(model)
    if not runtime or runtime == f"libtriton_{backend}.so" or _is_before(model, "runtime"):
        return
    places = (model.folder, *served_versions(model.folder, model.config))
    if runtime == _PYTHON_RUNTIME:
        if backend == _HAS_PYTHON_RUNTIME or not facts.backend_span(backend):
            return
    elif any(is_present(place / runtime) for place in places):
        return
    # Another image may have anything in a backend's folder.
    is_sure = model.setup.stock_image or not runtime.endswith((".so", ".py"))
    yield (model.error if is_sure else model.warning)(
        _BACKEND,
        f"runtime is {runtime!r}, and the {backend} backend has no library of that name.",
        f"Triton looks in {listed(map(model.show, reversed(places)))} and backends/{backend}.",
        f'Remove runtime, or write runtime: "libtriton_{backend}.so".',
    )


def _refused_from(model: TritonSubject, change: str, what: str, fix: str) -> Iterator[Finding]:
    """With no release named, it is a warning."""
    if not _is_before(model, change):
        cause = f"From {facts.first_release(change)} on, {what}."
        yield (model.error if model.release else model.warning)(
            _INVALID, cause, _config(model), fix
        )


def _is_before(model: TritonSubject, change: str) -> bool:
    return model.release is not None and not facts.has(model.release, change)


def _runtime(model: TritonSubject) -> str:
    # An old tritonclient does not know the field.
    return str(getattr(model.config, "runtime", ""))


def _config(model: TritonSubject) -> str:
    return model.show(model.folder / CONFIG_FILE)
