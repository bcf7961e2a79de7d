"""How NVIDIA's PyTorch backend holds a config against `forward`. `inspect` uses this too.

Source: `src/pt/model_instance_state.cc` of triton-inference-server/pytorch_backend.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .fields import controls_of, dims_of, input_names, states_of

_LACKING = ("TYPE_UINT16", "TYPE_UINT32", "TYPE_UINT64", "TYPE_BF16")


def index_in(name: str) -> int | None:
    """All that follows the first two underscores, if it is digits. No digit at all counts as 0."""
    _, mark, rest = name.partition("__")
    return int(rest[:18] or 0) if mark and re.fullmatch("[0-9]*", rest) else None


def takes_dict(arguments: Mapping[str, str]) -> bool:
    return [kind[:5] for kind in arguments.values()] == ["Dict["]


def input_places(config: Any, arguments: Sequence[str]) -> dict[str, int]:
    """The argument that each tensor becomes. The client's inputs decide how all are named."""
    listed = [each["name"] for each in config["input"]]
    made = [name for each in config.get("batch_input", ()) for name in each["target_name"]]
    indexed = {name: index_in(name) or 0 for name in input_names(config)}
    if set(listed) <= set(arguments):
        named = {name: arguments.index(name) if name in arguments else 0 for name in listed + made}
        return {**indexed, **named}
    if all(index_in(name) is not None for name in listed):
        return indexed
    return {**indexed, **{name: place for place, name in enumerate(listed + made)}}


def output_places(config: Any) -> dict[str, int]:
    names = [each["name"] for each in config["output"]]
    if any(index_in(name) is None for name in names):
        return {name: place for place, name in enumerate(names)}
    names += [each["output_name"] for each in states_of(config)]
    return {name: index_in(name) or 0 for name in names}


def argument_faults(config: Any, arguments: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """`arguments` has the type of each, as TorchScript writes it."""
    if takes_dict(arguments):
        return
    for name, kind in arguments.items():
        if not re.match(r"Tensor$|List\[", kind):
            yield (
                f"The argument {name!r} is no tensor. Triton passes only tensors, lists of "
                "strings, or a single dict of tensors.",
                "Wrap the model in a module whose forward takes only tensors.",
            )
            return
    supplied = (config["input"], config.get("batch_input", ()), controls_of(config))
    count = sum(map(len, supplied)) + len(states_of(config))
    if arguments and count != len(arguments):
        yield (
            f"The config supplies {count} inputs, and forward takes {len(arguments)}.",
            "List one input for each argument, even one with a default.",
        )
    elif states_of(config) and all(each["name"] in arguments for each in config["input"]):
        yield (
            "With a state, the PyTorch backend does not take inputs by their arguments' names.",
            "Name each input and state <name>__<index>.",
        )


def config_faults(config: Any) -> Iterator[tuple[str, str]]:
    """The cause and the fix of each fault for which the backend refuses any model."""
    tensors, states = [*config["input"], *config["output"]], states_of(config)
    datatypes = {each["name"]: each["data_type"] for each in tensors}
    datatypes.update({each["input_name"]: each["data_type"] for each in states})
    unfit = {name: kind for name, kind in datatypes.items() if kind in _LACKING}
    for entry in controls_of(config):
        for control in entry["control"]:
            if control["data_type"] in (*_LACKING, "TYPE_STRING"):
                unfit[entry["name"]] = control["data_type"]
    for name, datatype in unfit.items():
        other = "TYPE_FP32" if datatype == "TYPE_BF16" else "TYPE_INT64"
        yield (
            f"The PyTorch backend has no {datatype}, which {name!r} is.",
            f"Use a type that it has, such as {other}.",
        )
    for tensor in (*tensors, *states):
        axes = len(dims_of(tensor)) + bool(config["max_batch_size"])
        if tensor["data_type"] == "TYPE_STRING" and axes > 1:
            yield (
                f"The strings of {tensor.get('name') or tensor['output_name']!r} have {axes} axes, "
                "and the PyTorch backend takes only a flat list.",
                "Write dims: [-1] with max_batch_size: 0, or else dims: [1] and "
                "reshape: { shape: [] }.",
            )
    names = [each["name"] for each in (*controls_of(config), *(tensors if states else ()))]
    names += [each[key] for each in states for key in ("input_name", "output_name")]
    for name in names:
        if index_in(name) is None:
            yield (
                f"{name!r} has no index, which the PyTorch backend needs for a sequence's control, "
                "and for every tensor of a model with a state.",
                "Name it <name>__<index>, by its place among the arguments or results of forward.",
            )
