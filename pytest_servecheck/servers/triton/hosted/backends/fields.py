"""Parts of a config in its JSON form. `inspect` uses these too, so NumPy stays out."""

from __future__ import annotations

from typing import Any


def parameter(config: Any, key: str, default: str = "") -> str:
    return str(config.get("parameters", {}).get(key, {}).get("string_value", default))


def parameters(config: Any) -> dict[str, str]:
    return {key: parameter(config, key) for key in config.get("parameters", {})}


def controls_of(config: Any) -> list[Any]:
    return list(config.get("sequence_batching", {}).get("control_input", ()))


def states_of(config: Any) -> list[Any]:
    return list(config.get("sequence_batching", {}).get("state", ()))


def op_libraries(config: Any) -> list[str]:
    return list(config.get("model_operations", {}).get("op_library_filename", ()))


def input_names(config: Any) -> list[str]:
    """Every tensor that the model is fed: the client's, then those that the server makes."""
    return [
        *(each["name"] for each in config["input"]),
        *(name for each in config.get("batch_input", ()) for name in each["target_name"]),
        *(each["name"] for each in controls_of(config)),
        *(each["input_name"] for each in states_of(config)),
    ]


def dims_of(tensor: Any) -> list[int]:
    dims = tensor["reshape"]["shape"] if "reshape" in tensor else tensor["dims"]
    return [int(size) for size in dims]
