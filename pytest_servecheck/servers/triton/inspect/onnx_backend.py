"""What Triton's ONNX Runtime backend refuses in a model that the runtime itself would load.

Source: `onnxruntime.cc` of triton-inference-server/onnxruntime_backend.
"""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.onnx_model import OnnxModel
from pytest_servecheck.artifacts.signature import Port
from pytest_servecheck.diagnosis.subject import SIGNATURE, Faults, Findings, listed, shape_text
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.config_file import CONFIG_FILE, Config, datatype_name
from pytest_servecheck.servers.triton.hosted import default_max_batch
from pytest_servecheck.servers.triton.hosted.backends.options import onnx_option_faults
from pytest_servecheck.servers.triton.inspect.signature import check_signature, supplied_inputs
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject


def check_backend_rules(model: TritonSubject, path: Path, onnx: OnnxModel) -> Findings:
    config, file = model.config, model.show(path)
    parameters = {key: value.string_value for key, value in config.parameters.items()}
    on_cpu = config.optimization.execution_accelerators.cpu_execution_accelerator
    for cause, fix in onnx_option_faults(parameters, [each.name for each in on_cpu]):
        yield model.error(
            "model.config-invalid", cause, model.show(model.folder / CONFIG_FILE), fix
        )
    if onnx.containers:
        # No config mends this, so what else is wrong with the config can wait.
        for cause, fix in _container_faults(onnx):
            yield model.error(SIGNATURE, cause, file, fix)
        return
    completes = model.auto_completes and not (_lists_inputs(config) and config.output)
    completed = _completed_ports(config, onnx) if completes else {}
    for cause, fix in (
        *_optional_faults(config, onnx),
        *_scalar_faults(config, onnx),
        *_supplied_faults(config, onnx),
        *_completion_faults(config, onnx, completed),
        *_bf16_faults(model, onnx, completed),
    ):
        yield model.error(SIGNATURE, cause, file, fix)
    may_batch = completes and not _unbatchable(onnx)
    may_batch &= default_max_batch("onnxruntime", model.setup.arguments) > 0
    # The runtime works out a shape that the file omits, and we cannot tell whether it batches.
    is_sure = all(port.shape is not None for port in onnx.signature.outputs.values())
    yield from check_signature(
        model,
        path,
        onnx.signature,
        completed=(may_batch and not is_sure) or (completes and not _lists_inputs(config)),
        gets_batch_axis=may_batch and is_sure,
        open_axes=onnx.tied_axes,
        defaults=onnx.defaults,
    )


def _lists_inputs(config: Config) -> bool:
    return bool(config.input or config.batch_input)


def _completed_ports(config: Config, onnx: OnnxModel) -> dict[str, Port]:
    """The backend fills an empty list, and never adds to one that has an entry."""
    inputs = {} if _lists_inputs(config) else onnx.signature.inputs
    return {**inputs, **({} if config.output else onnx.signature.outputs)}


def _unbatchable(onnx: OnnxModel) -> list[str]:
    outputs = [each for each in onnx.signature.outputs.items() if each[1].shape is not None]
    ports = [*onnx.signature.inputs.items(), *outputs]
    return [name for name, port in ports if (port.shape or ())[:1] != (-1,)]


def _container_faults(onnx: OnnxModel) -> Faults:
    fix = "Export tensors only."
    if ("ai.onnx.ml", "ZipMap") in onnx.ops:
        fix = 'Export it without its ZipMap. For skl2onnx, pass options={"zipmap": False}.'
    for name, kind in onnx.containers.items():
        cause = f"The model's {name!r} is an ONNX {kind}, and the ONNX Runtime backend takes only "
        yield cause + "tensors, even among those that the config leaves out.", fix


def _optional_faults(config: Config, onnx: OnnxModel) -> Faults:
    for tensor in config.input:
        cause = f"The input {tensor.name!r} is optional, which the ONNX Runtime backend takes only "
        if tensor.optional and config.max_batch_size > 0:
            yield (
                cause + "from a model that does not batch.",
                "Remove `optional`, or max_batch_size.",
            )
            return
        if tensor.optional and tensor.allow_ragged_batch:
            yield cause + "if it is not ragged.", "Remove `optional`, or allow_ragged_batch."
            return
    loose = [each.name for each in config.input if each.optional]
    loose = [name for name in loose if name in onnx.signature.inputs]
    bound = [each.name for each in config.input if not each.optional and each.name in onnx.defaults]
    # The backend only counts the required inputs, so these two faults can cancel out.
    if len(loose) > len(bound):
        yield (
            f"The input {listed(loose)} is optional, and the model has no initializer for it.",
            "Remove `optional`, or export the model with a default value for it.",
        )
    elif len(bound) > len(loose):
        yield (
            f"The model has an initializer for the input {listed(bound)}, so the ONNX Runtime "
            "backend takes it only as an optional one.",
            "Remove it from `input`, or write optional: true and max_batch_size: 0.",
        )


def _scalar_faults(config: Config, onnx: OnnxModel) -> Faults:
    scattered = {name for each in config.batch_output for name in each.target_name}
    for side, tensors, ports in (
        ("input", config.input, onnx.signature.inputs),
        ("output", config.output, onnx.signature.outputs),
    ):
        for tensor in tensors:
            port = ports.get(tensor.name)
            if not port or port.shape or (side == "output" and tensor.name in scattered):
                continue
            dims = list(tensor.reshape.shape if tensor.HasField("reshape") else tensor.dims)
            if side == "output" and port.shape == () and config.max_batch_size > 0:
                yield (
                    f"The output {tensor.name!r} is a scalar in the model, so it has no row for "
                    "each row of a batch. With an empty reshape, a request kills the server.",
                    "Write max_batch_size: 0, or export it with the batch as axis 0.",
                )
                continue
            if set(dims) <= {1}:
                continue
            cause = f"The {side} {tensor.name!r} has dims {shape_text(dims)} in the config, and "
            if port.shape == ():
                yield cause + "is a scalar in the model.", "Write dims: [1]."
            elif side == "input":
                cause += "no shape in the model, which the ONNX Runtime backend takes for a scalar."
                yield cause, "Export the model with a shape for it."


def _supplied_faults(config: Config, onnx: OnnxModel) -> Faults:
    """The tensors that the server makes or keeps, and no client sends."""
    inputs, sequence = {**onnx.signature.inputs, **onnx.defaults}, config.sequence_batching
    made = supplied_inputs(config)[len(config.input) :]
    for side, names, ports in (
        ("input", made, inputs),
        ("output", [each.output_name for each in sequence.state], onnx.signature.outputs),
    ):
        if unknown := [name for name in names if name not in ports]:
            yield (
                f"The batcher has the {side} {listed(unknown)}, which the model does not.",
                f"Name one of {listed(ports)}.",
            )
    for entry in config.batch_input:
        for name in (name for name in entry.target_name if name in inputs):
            if datatype_name(entry) != inputs[name].datatype:
                yield (
                    f"The batch_input {name!r} is {datatype_name(entry)} in the config and "
                    f"{inputs[name].datatype} in the model, so every request fails.",
                    "Give both the same type, which can be INT32 or FP32.",
                )
    row = [-1, 1] if config.max_batch_size > 0 else [1]
    for entry in (each for each in sequence.control_input if each.name in inputs):
        port = inputs[entry.name]
        if (port.shape or ())[len(row) - 1 :] != (1,):
            yield (
                f"The control {entry.name!r} has one value a row, and the model gives it the "
                f"shape {shape_text(port.shape or ())}.",
                f"Export it with the shape {shape_text(row)}.",
            )
        for given in set(map(_control_datatype, entry.control)) - {port.datatype}:
            yield (
                f"The control {entry.name!r} is {given} in the config and {port.datatype} in the "
                "model.",
                "Give its values in the model's type, or export it with the config's.",
            )


def _control_datatype(control: Config) -> str:
    kinds = ("INT32", "FP32", "BOOL")
    paired = (kind for kind in kinds if getattr(control, f"{kind.lower()}_false_true"))
    return next(paired, datatype_name(control))


def _completion_faults(config: Config, onnx: OnnxModel, completed: dict[str, Port]) -> Faults:
    # A tensor with a shape that the config lists has a finding of its own.
    judged = {each.name for each in config.output}
    judged |= {name for name in supplied_inputs(config) if _has_axes(onnx, name)}
    fixed = [name for name in _unbatchable(onnx) if name in completed or name not in judged]
    if completed and fixed and config.max_batch_size > 0:
        yield (
            f"The config has a max_batch_size, and {listed(fixed)} has no variable first axis, so "
            "the model cannot batch.",
            "Export it with a variable first axis, or remove max_batch_size.",
        )
    if odd := [name for name, port in completed.items() if not port.datatype]:
        yield f"{listed(odd)} has a type that Triton cannot carry.", "Export it with another type."
    if twice := [
        name for name in supplied_inputs(config) if name in completed and not config.input
    ]:
        yield (
            f"The config lists no input, so the backend adds {listed(twice)}, which the sequence "
            "batcher supplies as well.",
            "List the model's other inputs in the config.",
        )


def _has_axes(onnx: OnnxModel, name: str) -> bool:
    return name in onnx.signature.inputs and bool(onnx.signature.inputs[name].shape)


def _bf16_faults(model: TritonSubject, onnx: OnnxModel, completed: dict[str, Port]) -> Faults:
    if not model.image or facts.has(model.image, "onnx-bf16"):
        return
    used = {*completed, *(each.name for each in (*model.config.input, *model.config.output))}
    ports = {**onnx.signature.inputs, **onnx.signature.outputs}
    if names := [name for name, port in ports.items() if name in used and port.datatype == "BF16"]:
        yield (
            f"{listed(names)} is BF16, which the ONNX Runtime backend of Triton {model.image.tag} "
            "does not carry.",
            "Cast it inside the model, or use Triton 26.07 or later.",
        )
