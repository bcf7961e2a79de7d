"""A Triton model repository: its models, their versions, files and dependencies.

The rules are those of `model_config_utils.cc` and `model_lifecycle.cc` in Triton's core.
"""

from __future__ import annotations

import ast
import re
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import broken_links, children, is_folder, is_present
from pytest_servecheck.artifacts.python_source import called_models, parse_with_local_modules
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.servers.triton.config_file import (
    CONFIG_FILE,
    Config,
    empty_config,
    read_config,
)

# Platform: its backend and default file. Without a config, Triton tries the files in this order.
PLATFORMS = {
    "tensorflow_savedmodel": ("tensorflow", "model.savedmodel"),
    "tensorflow_graphdef": ("tensorflow", "model.graphdef"),
    "tensorrt_plan": ("tensorrt", "model.plan"),
    "onnxruntime_onnx": ("onnxruntime", "model.onnx"),
    "pytorch_libtorch": ("pytorch", "model.pt"),
    "torch_aoti": ("pytorch", "model.pt2"),
    "caffe2_netdef": ("caffe2", "model.netdef"),
}
_DEFAULT_FILES = (*PLATFORMS.values(), ("openvino", "model.xml"), ("python", "model.py"))
MODEL_CLASS = "TritonPythonModel"
OWN_STUB = "triton_python_backend_stub"
SUPPLIED_MODULES = ("triton_python_backend_utils", "c_python_backend_utils")
# Triton reads the leading digits, so it takes "1_old" for version 1.
_VERSION = re.compile(r"(?!0.)[0-9]{1,18}")


def refuse_broken_links(folder: Path) -> None:
    """Triton refuses a model with one beside its config, and our copy would leave it out."""
    try:
        for link in broken_links(folder):
            raise link
    except ReadError as error:
        raise BadInput(f"{error}.", error.fix) from None


def config_of(folder: Path) -> Config | None:
    """The model's parsed config. None if it has none, or one that cannot be parsed."""
    try:
        return read_config(folder / CONFIG_FILE, skip_unknown_fields=True)
    except ReadError:
        return None


def version_numbers(folder: Path) -> list[int]:
    names = [each.name for each in children(folder) if is_folder(each)]
    return sorted({int(match[0]) for match in map(_VERSION.match, names) if match})


def served_versions(folder: Path, config: Config | None = None) -> list[Path]:
    """The version folders that the model's version policy selects, oldest first."""
    policy = (config or config_of(folder) or empty_config()).version_policy
    try:
        numbers = version_numbers(folder)
    except ReadError:
        return []
    if policy.HasField("specific"):
        numbers = [number for number in numbers if number in policy.specific.versions]
    elif not policy.HasField("all"):
        count = policy.latest.num_versions if policy.HasField("latest") else 1
        numbers = numbers[max(len(numbers) - count, 0) :]
    return [folder / str(number) for number in numbers]


def first_subfolder(folder: Path) -> Path | None:
    """The only one in which Triton looks for a file that shows the backend, version or not."""
    try:
        return next(filter(is_folder, children(folder)), None)
    except ReadError:
        return None


def backend_of(folder: Path, config: Config | None = None) -> str | None:
    """The backend that Triton picks ("ensemble" and "caffe2" too), or None if it finds none."""
    config = config or config_of(folder) or empty_config()
    if config.backend or config.platform == "ensemble":
        return str(config.backend or config.platform)
    if config.platform:
        return PLATFORMS.get(config.platform, (None,))[0]
    first = first_subfolder(folder)
    for backend, file in _DEFAULT_FILES:
        present = first is not None and is_present(first / file)
        if config.default_model_filename == file or (present and not config.default_model_filename):
            return backend
    return folder.name.partition(".")[2] or None


def model_file(version: Path, config: Config | None = None) -> Path | None:
    """What the backend opens in a version folder, there or not. None if only the backend knows."""
    config = config or config_of(version.parent) or empty_config()
    backend = backend_of(version.parent, config)
    if config.default_model_filename:
        return version / str(config.default_model_filename)
    if backend == "pytorch" and getattr(config, "runtime", "") == "model.py":
        return version / "model.py"
    if backend == "paddle":
        return version / "model.pdmodel"
    if config.platform in PLATFORMS and PLATFORMS[config.platform][0] == backend:
        names = [PLATFORMS[config.platform][1]]
    else:
        names = [file for owner, file in _DEFAULT_FILES if owner == backend]
    if backend == "pytorch":
        names.append("model.py")
    files = [version / name for name in names]
    return next(filter(is_present, files), files[0] if files else None)


def dependencies(folder: Path) -> list[str]:
    """The models that this one calls: ensemble steps, and literal names in its Python code."""
    config = config_of(folder) or empty_config()
    names = [step.model_name for step in config.ensemble_scheduling.step]
    for tree in python_code(folder, config).values():
        names += called_models(tree)
    return [name for name in dict.fromkeys(names) if name and name != folder.name]


def python_code(folder: Path, config: Config | None = None) -> dict[Path, ast.Module]:
    """Each file of the served versions that the Python backend imports and that parses."""
    entries = [model_file(version, config) for version in served_versions(folder, config)]
    return {
        path: tree
        for entry in entries
        if entry and entry.suffix == ".py"
        for path, tree in parse_with_local_modules(entry).items()
        if isinstance(tree, ast.Module)
    }
