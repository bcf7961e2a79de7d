"""TorchScript files, on torch."""

from __future__ import annotations

import importlib.util
import re
from pathlib import Path
from typing import Any

import numpy as np

from . import base
from .base import Refused

_INDEXED = re.compile(r".*?__(\d+)")


class LoadedModel(base.LoadedModel):
    def __init__(self, folder: Path, config: Any) -> None:
        import torch

        name = config.get("default_model_filename") or "model.pt"
        has_code, has_file = (base.on_disk(folder / each).exists() for each in ("model.py", name))
        if name == "model.py" or (has_code and not has_file):
            raise Refused("A hosted backend runs TorchScript, not a model.py. Use Triton's image.")
        self._torch = torch
        _load_torchvision_ops(torch)
        path = base.model_file(folder, config, "model.pt")
        # torch 2.16 no longer offers this as torch.jit.load.
        load = importlib.import_module("torch.jit._serialization").load
        with base.on_disk(path).open("rb") as file:
            self._module = load(file, map_location="cpu").eval()
        arguments = self._module.forward.schema.arguments[1:]
        kinds = [each.type.kind() for each in arguments]
        self._takes_dict = kinds == ["DictType"]
        names = base.input_names(config)
        if not self._takes_dict:
            _validate(arguments, names)
        own = [each.name for each in arguments]
        by_name = set(names) <= set(own)
        self._places = {name: own.index(name) for name in names} if by_name else _places(names)
        if not self._takes_dict and sorted(self._places.values()) != list(range(len(names))):
            raise Refused(f"The inputs {', '.join(names)} must be numbered from 0, with no gap.")
        self._output_places = _places([each["name"] for each in config["output"]])

    def run(self, inputs: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
        values = {name: self._to_torch(array) for name, array in inputs.items()}
        order = sorted(self._places, key=self._places.__getitem__)
        arguments = [values] if self._takes_dict else [values[name] for name in order]
        with self._torch.inference_mode():
            returned = self._module(*arguments)
        outputs = returned if isinstance(returned, tuple) else (returned,)
        for name in wanted:
            if self._output_places[name] >= len(outputs):
                raise Refused(
                    f"'{name}' stands for output {self._output_places[name]}, counted from 0, "
                    f"and the model returned {len(outputs)}."
                )
        return {name: self._to_numpy(outputs[self._output_places[name]]) for name in wanted}

    def _to_torch(self, array: Any) -> Any:
        if array.dtype == object:
            return [each.decode() for each in array.flat]
        return self._torch.from_numpy(array.copy())

    def _to_numpy(self, value: Any) -> Any:
        if isinstance(value, self._torch.Tensor):
            return value.detach().numpy()
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            return np.array([each.encode() for each in value], dtype=object)
        raise Refused(
            f"The model returned a {type(value).__name__}. "
            "Triton takes a tensor, a list of strings, or a tuple of those."
        )


def _validate(arguments: Any, names: list[str]) -> None:
    for each in arguments:
        if each.type.kind() not in ("TensorType", "ListType"):
            raise Refused(
                f"The argument '{each.name}' of forward is of type {each.type}. "
                "Triton passes tensors, lists of strings, or one dictionary of tensors."
            )
    if len(arguments) != len(names):
        raise Refused(f"The config has {len(names)} inputs, and forward takes {len(arguments)}.")


def _places(names: list[str]) -> dict[str, int]:
    """By `name__index` if every name has that form, and otherwise in the config's order."""
    indexed = {match[0]: int(match[1]) for match in map(_INDEXED.fullmatch, names) if match}
    return indexed if len(indexed) == len(names) else {name: names.index(name) for name in names}


def _load_torchvision_ops(torch: Any) -> None:
    """The native backend comes with them. Importing all of torchvision would take seconds."""
    package = importlib.util.find_spec("torchvision")
    if package and package.origin:
        for library in sorted(Path(package.origin).parent.glob("_C*.so")):
            torch.ops.load_library(str(library))
