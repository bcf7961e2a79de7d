"""ONNX models, for Triton's ONNX Runtime backend."""

from __future__ import annotations

from pathlib import Path, PurePosixPath

from pytest_servecheck.artifacts.files import is_folder
from pytest_servecheck.artifacts.onnx_model import OnnxModel, read_onnx
from pytest_servecheck.diagnosis.checks.libraries import MISSING_OP, ops_without_library
from pytest_servecheck.diagnosis.checks.signature import SIGNATURE, UNFED_INPUT, check_signature
from pytest_servecheck.diagnosis.checks.weights import WEIGHTS, check_sizes
from pytest_servecheck.diagnosis.subject import Findings, Subject, listed
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.releases import RELEASES

FORMAT_VERSION = "model.format-version"

_BUILT_IN_DOMAINS = ("ai.onnx.ml", "ai.onnx.preview", "com.microsoft", "com.ms.internal")
_PACKAGES = {
    "ai.onnx.contrib": "onnxruntime-extensions (libortextensions.so)",
    "com.microsoft.extensions": "onnxruntime-extensions (libortextensions.so)",
    "mmdeploy": "mmdeploy (libmmdeploy_onnxruntime_ops.so)",
}


def check_onnx(model: Subject, path: Path) -> Findings:
    if is_folder(path):
        path /= "model.onnx"
    onnx, file = read_onnx(path), model.show(path)
    yield from _check_weights(model, path, onnx)
    for name, reader in list(onnx.unfed.items())[:12]:
        yield model.error(
            UNFED_INPUT,
            f"In the graph, {reader} reads {name!r}, which no input, weight or op supplies.",
            file,
            "Export the model again; onnx.checker.check_model shows the same fault.",
        )
    yield from _check_versions(model, onnx, file)
    yield from _check_ops(model, onnx, file)
    config = model.config
    for tensor in config.input if config.max_batch_size > 0 else ():
        if tensor.optional:
            cause = f"The input {tensor.name!r} is optional, which the ONNX Runtime backend takes "
            cause += "only from a model that does not batch."
            yield model.error(SIGNATURE, cause, file, "Remove `optional`, or max_batch_size.")
    yield from check_signature(
        model,
        path,
        onnx.signature,
        completed=model.auto_completes and not (config.input and config.output),
        # The runtime may itself work out the size of an axis that the file leaves open.
        narrowed_output="warning",
        defaults=onnx.defaults,
    )


def _check_weights(model: Subject, path: Path, onnx: OnnxModel) -> Findings:
    sizes = {}
    for location, size in onnx.external.items():
        relative = PurePosixPath(location)
        if relative.is_absolute() or ".." in relative.parts or not location:
            yield model.error(
                WEIGHTS,
                f"The model keeps weights in {location!r}, which is outside its folder.",
                model.show(path),
                "Save it again with the external data beside the model.",
            )
        else:
            sizes[path.parent / relative] = size
    yield from check_sizes(model, sizes, path.name)
    if onnx.hollow:
        cause = f"The data of the weight {listed(onnx.hollow)} does not fill its shape."
        yield model.error(WEIGHTS, cause, model.show(path), "Export the model again.")


def _check_versions(model: Subject, onnx: OnnxModel, file: str) -> Findings:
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
            yield model.error(
                FORMAT_VERSION,
                f"The model has {label} {version}. Triton {model.image.tag} has ONNX Runtime "
                f"{runtime}, which reads up to {limits[key]}.",
                f"{file}, written by {onnx.producer or 'an unnamed exporter'}",
                f"{how} {limits[key]}{upgrade}.",
            )


def _check_ops(model: Subject, onnx: OnnxModel, file: str) -> Findings:
    custom: dict[str, list[str]] = {}
    standard, opset = facts.onnx_ops(), onnx.opsets.get("", 0)
    for domain, op in sorted(onnx.ops):
        if domain in _PACKAGES or (domain and not domain.startswith(_BUILT_IN_DOMAINS)):
            custom.setdefault(domain, []).append(op)
        elif not domain and op not in standard:
            custom.setdefault("ai.onnx", []).append(op)
        elif not domain and 0 < opset < standard[op]:
            cause = f"The op {op} came in opset {standard[op]}, and the model has opset {opset}."
            fix = "Export it again with the opset that you need; changing the number is not enough."
            yield model.error(MISSING_OP, cause, file, fix)
    declared = model.config.model_operations.op_library_filename
    for domain, ops in custom.items():
        # The TensorRT provider resolves its plugins itself.
        if domain == "trt.plugins" or not (missing := ops_without_library(model, ops, declared)):
            continue
        cause = f"ONNX Runtime has no op {listed(missing)} of the domain {domain!r}"
        cause += ", and no library in model_operations has it."
        if model.setup.preload:
            cause += " LD_PRELOAD does not register ops with ONNX Runtime."
        may_be_new = domain == "ai.onnx" and opset > max(standard.values())
        yield (model.warning if may_be_new else model.error)(
            MISSING_OP,
            cause,
            file,
            f"Build {_PACKAGES.get(domain, 'the library that has it')} for the server's ONNX "
            "Runtime, and add to the config: "
            'model_operations { op_library_filename: "/path/lib.so" }',
        )
