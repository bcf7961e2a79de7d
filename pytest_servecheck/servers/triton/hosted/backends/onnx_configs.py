"""How NVIDIA's ONNX Runtime backend completes a config, and holds it against the model.

Source: `onnxruntime.cc` of triton-inference-server/onnxruntime_backend. It cannot tell an unknown
rank from a scalar, so here both have the shape `()`.
"""

from __future__ import annotations

from typing import Any

from .base import ModelPorts, Port, Refused
from .configs import require_datatype, require_shape
from .fields import controls_of, dims_of, input_names, states_of

_CONTROL_TYPES = {"int32": "TYPE_INT32", "fp32": "TYPE_FP32", "bool": "TYPE_BOOL"}


def is_partial(config: Any) -> bool:
    return not (_lists_inputs(config) and config["output"])


def complete(config: Any, signature: ModelPorts, default_max_batch: int) -> None:
    """Only the model decides whether it batches, and a list that has an entry is left as it is."""
    inputs = _needed(signature)
    ports = [*inputs.items(), *signature.outputs.items()]
    fixed = [name for name, port in ports if (port.shape or ())[:1] != (-1,)]
    if fixed and config["max_batch_size"]:
        raise Refused(
            f"The config has a max_batch_size, and the model's '{fixed[0]}' has no variable first "
            "axis, so it cannot batch."
        )
    if not fixed:
        config["max_batch_size"] = config["max_batch_size"] or default_max_batch
    if config["max_batch_size"] > 1 and "sequence_batching" not in config:
        config.setdefault("dynamic_batching", {})
    if not _lists_inputs(config):
        config["input"] = _entries(config, inputs)
    if not config["output"]:
        config["output"] = _entries(config, signature.outputs)


def validate(config: Any, signature: ModelPorts) -> None:
    needed = _needed(signature)
    for tensor in config["input"]:
        _validate_input(config, tensor, _find("input", tensor["name"], signature.inputs))
    controls = controls_of(config)
    for each in controls:
        _validate_control(config, each, _find("input", each["name"], needed))
    made = [*controls, *config.get("batch_input", ()), *states_of(config)]
    _validate_count(config, signature, len(made))
    scattered = {name for each in config.get("batch_output", ()) for name in each["target_name"]}
    for tensor in config["output"]:
        port = _find("output", tensor["name"], signature.outputs)
        require_datatype(tensor["name"], tensor["data_type"], port)
        if tensor["name"] not in scattered:
            _validate_shape(config, tensor, port, is_exact=True)


def _lists_inputs(config: Any) -> bool:
    return bool(config["input"] or config.get("batch_input"))


def _needed(signature: ModelPorts) -> dict[str, Port]:
    return {name: port for name, port in signature.inputs.items() if not port.has_default}


def _entries(config: Any, ports: dict[str, Port]) -> list[Any]:
    entries = []
    # The backend's hash map gives them last to first, unless two of the names collide.
    for name, port in reversed(ports.items()):
        if port.datatype == "TYPE_INVALID":
            raise Refused(f"The model's '{name}' has a datatype that Triton cannot carry.")
        dims = list(port.shape or ())[1 if config["max_batch_size"] else 0 :]
        entry: Any = {"name": name, "data_type": port.datatype, "dims": dims or [1]}
        if config["max_batch_size"] and not dims:
            entry["reshape"] = {"shape": []}
        entries.append(entry)
    return entries


def _find(kind: str, name: str, ports: dict[str, Port]) -> Port:
    if name not in ports:
        raise Refused(
            f"The config has the {kind} '{name}', which the model lacks. "
            f"Its {kind}s are: {', '.join(ports)}."
        )
    return ports[name]


def _validate_count(config: Any, signature: ModelPorts, made_by_server: int) -> None:
    """The backend compares how many inputs are required, and not which."""
    required = [each["name"] for each in config["input"] if not each.get("optional")]
    needed = _needed(signature)
    if len(required) + made_by_server == len(needed):
        return
    optional = [each["name"] for each in config["input"] if each.get("optional")]
    for name in needed:
        if name in optional:
            raise Refused(f"The input '{name}' is optional, and the model has no value for it.")
        if name not in input_names(config):
            raise Refused(f"The model needs the input '{name}', which the config lacks.")
    for name in required:
        if name not in needed:
            raise Refused(f"The model has a value for the input '{name}', so it must be optional.")
    raise Refused(
        f"The config feeds {len(required) + made_by_server} inputs, with those that the server "
        f"makes, and the model takes {len(needed)}."
    )


def _validate_input(config: Any, tensor: Any, port: Port) -> None:
    name, is_ragged = tensor["name"], tensor.get("allow_ragged_batch")
    if tensor.get("optional") and config["max_batch_size"]:
        raise Refused("An ONNX model cannot have an optional input and a max_batch_size.")
    if tensor.get("optional") and is_ragged:
        raise Refused(f"The input '{name}' cannot be both optional and ragged.")
    require_datatype(name, tensor["data_type"], port)
    if is_ragged:
        require_shape(name, [-1], port, is_exact=True)
    else:
        _validate_shape(config, tensor, port, is_exact=False)


def _validate_control(config: Any, entry: Any, port: Port) -> None:
    shape = list(port.shape or ())
    if shape[1 if config["max_batch_size"] else 0 :] != [1]:
        raise Refused(
            f"The control '{entry['name']}' has one value a row, and the model gives it {shape}."
        )
    for control in entry["control"]:
        paired = [kind for key, kind in _CONTROL_TYPES.items() if control.get(f"{key}_false_true")]
        require_datatype(entry["name"], paired[0] if paired else control["data_type"], port)


def _validate_shape(config: Any, tensor: Any, port: Port, *, is_exact: bool) -> None:
    name, dims, batches = tensor["name"], dims_of(tensor), bool(config["max_batch_size"])
    if port.shape:
        shape = [-1, *dims] if batches else dims
        require_shape(name, shape, port, is_batched=batches, is_exact=is_exact)
    elif set(dims) - {1}:
        raise Refused(
            f"The model's '{name}' is a scalar or has no declared shape, so the config must give "
            f"it dims of 1, and not {dims}."
        )
