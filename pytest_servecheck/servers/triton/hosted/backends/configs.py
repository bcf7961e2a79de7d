"""Hold a config against the model's signature, or complete it from there."""

from __future__ import annotations

from typing import Any

from .base import ModelPorts, Port, Refused
from .fields import dims_of, input_names


def validate(config: Any, signature: ModelPorts) -> None:
    fed = input_names(config)
    for kind, names, ports in (
        ("input", fed, signature.inputs),
        ("output", [each["name"] for each in config["output"]], signature.outputs),
    ):
        for name in names:
            if name not in ports:
                raise Refused(
                    f"The config has the {kind} '{name}', which the model lacks. "
                    f"Its {kind}s are: {', '.join(ports)}."
                )
    for name, port in signature.inputs.items():
        if name not in fed and not port.has_default:
            raise Refused(f"The model needs the input '{name}', which the config lacks.")
    scattered = {name for each in config.get("batch_output", ()) for name in each["target_name"]}
    for tensor in config["input"]:
        _validate_tensor(config, tensor, signature.inputs[tensor["name"]], _is_ragged(tensor))
    for tensor in config["output"]:
        name = tensor["name"]
        _validate_tensor(config, tensor, signature.outputs[name], name in scattered)


def complete(config: Any, signature: ModelPorts, default_max_batch: int) -> None:
    """Fill in what `config` leaves out, and turn dynamic batching on, as native backends do."""
    if not config["max_batch_size"] and _seems_batched(config, signature):
        config["max_batch_size"] = default_max_batch
    for kind, ports in (("input", signature.inputs), ("output", signature.outputs)):
        listed = {tensor["name"]: tensor for tensor in config[kind]}
        made = set(input_names(config)) - set(listed) if kind == "input" else set()
        for name, port in ports.items():
            if name in listed:
                _complete_tensor(config, listed[name], port)
            elif not port.has_default and name not in made:
                config[kind].append(_complete_tensor(config, {"name": name}, port))
    if config["max_batch_size"] > 1 and "sequence_batching" not in config:
        config.setdefault("dynamic_batching", {})


def require_datatype(name: str, given: str, port: Port) -> None:
    if given != port.datatype:
        raise Refused(f"The config gives '{name}' as {given}, and the model as {port.datatype}.")


def require_shape(
    name: str, shape: list[int], port: Port, *, is_batched: bool = False, is_exact: bool = False
) -> None:
    """`is_exact`: the config may not fix an axis that the model leaves open."""
    own = list(port.shape or ())
    fits = len(shape) == len(own) and all(size in (-1, shape[at]) for at, size in enumerate(own))
    if not fits or (is_exact and shape != own):
        counted = ", with the batch axis" if is_batched else ""
        raise Refused(f"The config gives '{name}' the shape {shape}{counted}, and the model {own}.")


def _validate_tensor(config: Any, tensor: Any, port: Port, is_flat: bool) -> None:
    require_datatype(tensor["name"], tensor["data_type"], port)
    if port.shape is None:
        return
    batch_axis = [-1] if config["max_batch_size"] else []
    shape = [-1] if is_flat else [*batch_axis, *dims_of(tensor)]
    if port.shape or set(shape) - {1}:
        require_shape(tensor["name"], shape, port, is_batched=bool(batch_axis) and not is_flat)


def _seems_batched(config: Any, signature: ModelPorts) -> bool:
    """Each tensor starts with a variable axis, and the config's dims do not include that axis."""
    ports = [*signature.inputs.values(), *signature.outputs.values()]
    if not all(port.shape and port.shape[0] == -1 for port in ports if not port.has_default):
        return False
    if any(map(_is_ragged, config["input"])):
        return True
    return all(
        len(dims_of(tensor)) != len(known[tensor["name"]].shape or ())
        for kind, known in (("input", signature.inputs), ("output", signature.outputs))
        for tensor in config[kind]
        if tensor["name"] in known
    )


def _complete_tensor(config: Any, tensor: Any, port: Port) -> Any:
    if tensor.get("data_type", "TYPE_INVALID") == "TYPE_INVALID":
        tensor["data_type"] = port.datatype
    if not tensor.get("dims"):
        if port.shape is None:
            raise Refused(f"The model gives '{tensor['name']}' no shape, so the config must.")
        tensor["dims"] = list(port.shape[1:] if config["max_batch_size"] else port.shape)
        if not tensor["dims"]:
            tensor.update(dims=[1], reshape={"shape": []})
    return tensor


def _is_ragged(tensor: Any) -> bool:
    return bool(tensor.get("allow_ragged_batch"))
