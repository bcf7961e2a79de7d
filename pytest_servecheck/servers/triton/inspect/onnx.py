"""ONNX models, for Triton's ONNX Runtime backend."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.files import is_folder
from pytest_servecheck.artifacts.onnx_model import OnnxModel, read_onnx
from pytest_servecheck.diagnosis.checks.onnx import check_graph, check_ops
from pytest_servecheck.diagnosis.subject import FORMAT_VERSION, Findings
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.inspect.onnx_backend import check_backend_rules
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject
from pytest_servecheck.servers.triton.releases import RELEASES

_HOW_TO_LOAD = 'add to the config: model_operations { op_library_filename: "/path/lib.so" }'


def check_onnx(model: TritonSubject, path: Path) -> Findings:
    """A file alone, which a Python model may open as well as the backend."""
    path = _file_in(path)
    yield from _check_file(model, path, read_onnx(path))


def check_served_onnx(model: TritonSubject, path: Path) -> Findings:
    path = _file_in(path)
    onnx = read_onnx(path)
    yield from _check_file(model, path, onnx)
    yield from check_backend_rules(model, path, onnx)


def _file_in(path: Path) -> Path:
    return path / "model.onnx" if is_folder(path) else path


def _check_file(model: TritonSubject, path: Path, onnx: OnnxModel) -> Findings:
    file = model.show(path)
    yield from check_graph(model, path, onnx)
    yield from _check_versions(model, onnx, file)
    declared = model.config.model_operations.op_library_filename
    yield from check_ops(model, onnx, file, _HOW_TO_LOAD, declared, "model_operations")


def _check_versions(model: TritonSubject, onnx: OnnxModel, file: str) -> Findings:
    if not model.image:
        return
    limits, runtime = (
        facts.onnx_limits(model.image),
        facts.bundled_version("onnxruntime", model.image),
    )
    for key, label, version, how in (
        ("ir", "IR version", onnx.ir_version, "Save it with ir_version"),
        ("opset", "opset", onnx.opsets.get("", 0), "Export it with opset"),
        ("ml", "ai.onnx.ml opset", onnx.opsets.get("ai.onnx.ml", 0), "Export it with ML opset"),
    ):
        if version > limits.get(key, version):
            later = [each for each in RELEASES if facts.onnx_limits(each).get(key, 0) >= version]
            upgrade = f", or use Triton {later[0].tag} or later" if later else ""
            yield model.beyond_release(
                FORMAT_VERSION,
                f"The model has {label} {version}. Triton {model.image.tag} has ONNX Runtime "
                f"{runtime}, which reads up to {limits[key]}.",
                f"{file}, written by {onnx.producer or 'an unnamed exporter'}",
                f"{how} {limits[key]}{upgrade}.",
            )
