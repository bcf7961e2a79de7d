"""Python models: their code, packed environment and shared memory."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.artifacts.errors import ReadError, Unread
from pytest_servecheck.artifacts.files import is_folder, is_present
from pytest_servecheck.artifacts.python_source import (
    called_models,
    defines,
    local_module,
    parse_with_local_modules,
    required_imports,
)
from pytest_servecheck.diagnosis.subject import Findings, Subject, listed, version_key
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.config_file import empty_config, parameter
from pytest_servecheck.servers.triton.inspect.subject import (
    TritonSubject,
    backend_option,
    release_in,
)
from pytest_servecheck.servers.triton.model_folder import (
    MODEL_CLASS,
    OWN_STUB,
    SUPPLIED_MODULES,
    backend_of,
    config_of,
    served_versions,
)

if TYPE_CHECKING:
    from pytest_servecheck.artifacts.packed_environment import PackedEnvironment

_CODE = "model.python-code"
_IMPORT = "model.missing-import"
_ENVIRONMENT = "model.environment"
_OWN_FOLDER = "$$TRITON_MODEL_DIRECTORY"
_MEGABYTE = 2**20
_DOCKER_SHM = 64 * _MEGABYTE
_ALWAYS_THERE = {*sys.stdlib_module_names, *SUPPLIED_MODULES}
_IN_THE_IMAGE = {"numpy", "pip", "pkg_resources", "setuptools", "wheel"}


def as_its_own_runtime(model: TritonSubject) -> TritonSubject:
    """For a file that the model's code opens: neither config nor bundled framework applies."""
    return replace(model, config=empty_config(), setup=replace(model.setup, stock_image=False))


def check_code(model: TritonSubject, entry: Path) -> Findings:
    python = version_key(facts.bundled_version("python", model.image)) if model.image else ()
    # A model's own stub may be built for any Python.
    python = () if is_present(model.folder / OWN_STUB) else python
    is_later = bool(python and model.image and model.image.is_later)
    required, trees = parse_with_local_modules(entry, python, only_required=True), {}
    for path, parsed in parse_with_local_modules(entry, python).items():
        if not isinstance(parsed, ReadError):
            trees[path] = parsed
        elif path not in required:
            yield replace(model.fault(parsed, _CODE), severity="warning")
        elif parsed.line and (python > sys.version_info[:2] or is_later):
            fix = "Correct it, unless the server's Python is newer and accepts it."
            yield replace(model.fault(parsed, _CODE), fix=fix, severity="warning")
        else:
            yield model.fault(parsed, _CODE)
    if entry in trees and backend_of(model.folder, model.config) != "pytorch":
        yield from _check_class(model, entry, trees[entry])
        # Here, because a model with no code has no use for them.
        from pytest_servecheck.servers.triton.inspect.traps import check_traps

        yield from check_traps(model, entry, trees)
    for path, tree in trees.items():
        for name in dict.fromkeys(called_models(tree)):
            if not is_folder(model.folder.parent / name):
                yield model.warning(
                    "model.missing-dependency",
                    f"The code calls the model {name!r}, which is not in this repository.",
                    model.show(path),
                    "Add it, unless another repository of the same server has it.",
                )
    roots = (entry.parent, entry.parent.parent)
    imports = {
        name: f"{model.show(path)}:{line}"
        for path, tree in trees.items()
        if path in required
        for name, line in required_imports(tree)
        if name not in _ALWAYS_THERE and not local_module(name, (*roots, path.parent))
    }
    # Code that changes the search path may import from anywhere.
    is_certain = not any("sys.path" in ast.unparse(tree) for tree in trees.values() if imports)
    yield from model.guarded(_check_imports(model, imports, is_certain), _ENVIRONMENT)


def check_archive(model: TritonSubject, path: Path) -> Findings:
    environment = _read_environment(path)
    if environment.python or environment.can_activate:
        yield from _check_environment(model, path, environment)
    else:
        yield model.fault(Unread(path, "is an archive, and no packed Python environment"))


def check_regions(subject: Subject, folders: Iterable[Path]) -> Findings:
    """Each Python instance reserves a region of /dev/shm when it starts."""
    release, setup = release_in(subject.setup), subject.setup
    large = (
        release
        and facts.has(release, "large-shm-region")
        and not facts.has(release, "small-shm-region")
    )
    asked = backend_option(setup, "python", "shm-default-byte-size") or ""
    region = int(asked) if asked.isdecimal() else (64 if large else 1) * _MEGABYTE
    instances = 0
    for folder in folders:
        if (config := config_of(folder)) and backend_of(folder, config) == "python":
            groups = [max(each.count, 1) * max(len(each.gpus), 1) for each in config.instance_group]
            instances += (sum(groups) or 1) * len(served_versions(folder, config))
    needed = instances * region
    if needed > (setup.shm_size or _DOCKER_SHM) and (setup.shm_size or setup.stock_image):
        space = (
            f"shm-size is {setup.shm_size // _MEGABYTE} MB"
            if setup.shm_size
            else "Docker gives 64 MB by default"
        )
        yield (subject.error if setup.shm_size else subject.warning)(
            "model.shared-memory",
            f"The Python instances reserve {needed // _MEGABYTE} MB of shared memory, and {space}.",
            f"{instances} instances of {region // _MEGABYTE} MB each",
            f"Give the container more than {needed // _MEGABYTE} MB (--shm-size), or run fewer.",
        )


def check_numpy(model: Subject) -> Findings:
    """The NumPy of a live server's own Python, unless the model brings another."""
    release, numpy = release_in(model.setup), model.setup.stack.get("numpy", "")
    if not release or version_key(numpy) < (2,) or facts.has(release, "numpy-2"):
        return
    config = config_of(model.folder)
    if not (
        (config and parameter(config, "EXECUTION_ENV_PATH")) or is_present(model.folder / OWN_STUB)
    ):
        yield model.error(
            "model.numpy-2",
            f"Before {facts.first_release('numpy-2')}, Triton's Python backend misreads NumPy 2: "
            "tensors arrive or leave empty, or filled with one value.",
            f"The server's Python has NumPy {numpy}.",
            "Install numpy<2.",
        )


def _check_class(model: TritonSubject, entry: Path, tree: ast.Module) -> Findings:
    classes = [
        each for each in tree.body if isinstance(each, ast.ClassDef) and each.name == MODEL_CLASS
    ]
    if not defines(tree, MODEL_CLASS):
        cause = f"The code has no class {MODEL_CLASS}, which Triton looks for."
        yield model.error(_CODE, cause, model.show(entry), f"Name the model's class {MODEL_CLASS}.")
    elif classes and not (
        classes[-1].bases or classes[-1].decorator_list or defines(tree, "execute")
    ):
        place = f"{model.show(entry)}:{classes[-1].lineno}"
        yield model.error(
            _CODE, f"{MODEL_CLASS} has no execute method.", place, "Add execute(self, requests)."
        )


def _check_imports(model: TritonSubject, imports: dict[str, str], is_certain: bool) -> Findings:
    setting = parameter(model.config, "EXECUTION_ENV_PATH")
    if not setting:
        missing = [name for name in imports if name not in _IN_THE_IMAGE]
        if missing and model.setup.stock_image:
            yield model.warning(
                _IMPORT,
                f"The code imports {listed(missing)}, and Triton's -py3 image promises only NumPy.",
                ", ".join(imports[name] for name in missing),
                "Install it in your image, or pack an environment and set EXECUTION_ENV_PATH.",
            )
        return
    path = Path(setting.replace(_OWN_FOLDER, str(model.folder)))
    if "$" in setting.replace(_OWN_FOLDER, ""):
        cause = f"EXECUTION_ENV_PATH has a variable, and Triton expands only {_OWN_FOLDER}."
        yield model.error(_ENVIRONMENT, cause, setting, f"Write {_OWN_FOLDER}, with both signs.")
        return
    if _OWN_FOLDER not in setting and not is_present(path):
        raise Unread(path, "is not on this machine", "Make sure that the server has it there.")
    environment = _read_environment(path)
    yield from _check_environment(model, path, environment)
    # The backend's own module imports NumPy.
    needed = {"numpy": "triton_python_backend_utils", **imports}
    if environment.python and (
        missing := [each for each in needed if each not in environment.modules]
    ):
        yield (model.error if is_certain and not environment.has_path_hooks else model.warning)(
            _IMPORT,
            f"The code imports {listed(missing)}, which the packed environment lacks.",
            f"{', '.join(needed[name] for name in missing)}; {model.show(path)}",
            "Install it in the environment and pack again, with PYTHONNOUSERSITE=True.",
        )


def _read_environment(path: Path) -> PackedEnvironment:
    # Here, because few models have one, and tarfile is slow to import.
    from pytest_servecheck.artifacts.packed_environment import read_environment

    return read_environment(path)


def _check_environment(
    model: TritonSubject, path: Path, environment: PackedEnvironment
) -> Findings:
    file, release = model.show(path), model.release
    if not environment.can_activate:
        cause = f"{file} has no bin/activate at its top, which Triton runs."
        yield model.error(_ENVIRONMENT, cause, file, "Pack it with conda-pack.")
    # A model's own stub is built for the environment, with whatever pybind11 its owner chose.
    if release is None or is_present(model.folder / OWN_STUB):
        return
    yield from _check_libstdcxx(model, file, environment)
    python = facts.bundled_version("python", release)
    if model.image and environment.python not in (None, python):
        is_newer = version_key(environment.python or "") > version_key(python)
        yield (model.beyond_release if is_newer else model.error)(
            _ENVIRONMENT,
            f"The environment has Python {environment.python}, and the stub of Triton "
            f"{release.tag} is built for {python}.",
            file,
            f"Pack one with Python {python}, or put a matching triton_python_backend_stub in the "
            "model's folder.",
        )
    if version_key(environment.numpy or "") >= (2,) and not facts.has(release, "numpy-2"):
        yield model.error(
            "model.numpy-2",
            f"The environment has NumPy {environment.numpy}. Before "
            f"{facts.first_release('numpy-2')}, Triton's stub misreads NumPy 2: the model is "
            "ready, and tensors arrive or leave empty or filled with one value.",
            file,
            "Pack it with numpy<2.",
        )


def _check_libstdcxx(model: TritonSubject, file: str, environment: PackedEnvironment) -> Findings:
    """Triton puts the environment's libraries before the system's when it starts the stub."""
    is_replaced = any("libstdc++" in each for each in model.setup.preload)
    needed = facts.stub_glibcxx(model.image) if model.image and not is_replaced else None
    if model.image and needed and environment.glibcxx and environment.glibcxx < needed[0]:
        yield model.error(
            _ENVIRONMENT,
            f"The environment's libstdc++ goes up to GLIBCXX_3.4.{environment.glibcxx}, and the "
            f"stub of Triton {model.image.tag} needs GLIBCXX_3.4.{needed[0]}.",
            f"{file} has lib/libstdc++.so.6.0.{environment.glibcxx}.",
            f"Run `conda install -c conda-forge 'libstdcxx-ng>={needed[1]}'`, and pack it again.",
        )
