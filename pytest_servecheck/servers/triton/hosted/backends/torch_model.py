"""TorchScript files, on torch."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from . import base, fields, torch_configs
from .base import Refused, WrongOutput
from .options import number, switch, torch_option_faults


class LoadedModel(base.LoadedModel):
    drops_surplus_rows = reads_all_outputs = repeats_first_strings = True

    def __init__(self, folder: Path, config: Any) -> None:
        name = config.get("default_model_filename") or "model.pt"
        has_code, has_file = (base.on_disk(folder / each).exists() for each in ("model.py", name))
        if name == "model.py" or (has_code and not has_file):
            raise Refused("A hosted backend runs TorchScript, not a model.py. Use Triton's image.")
        given = fields.parameters(config)
        _refuse(torch_option_faults(given))
        _refuse(torch_configs.config_faults(config))
        path = base.model_file(folder, config, "model.pt")

        import torch

        self._torch = torch
        self._infers = switch(given.get("INFERENCE_MODE", "true"))
        self._optimizes = not switch(given.get("DISABLE_OPTIMIZED_EXECUTION", "false"))
        if (threads := number(given.get("INTRA_OP_THREAD_COUNT", "")) or 0) > 0:
            torch.set_num_threads(threads)
        _load_torchvision_ops(torch)
        # torch 2.16 no longer offers this as torch.jit.load.
        load = importlib.import_module("torch.jit._serialization").load
        with base.on_disk(path).open("rb") as file, torch.inference_mode(self._infers):
            # NVIDIA's backend does not call `eval`, so a module saved in training stays so.
            self._module = load(file, map_location="cpu")
        arguments = self._module.forward.schema.arguments[1:]
        self._arguments = {each.name: each.type.annotation_str for each in arguments}
        _refuse(torch_configs.argument_faults(config, self._arguments))
        self._places = torch_configs.input_places(config, list(self._arguments))
        self._output_places = torch_configs.output_places(config)

    def run(self, inputs: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
        torch = self._torch
        torch._C._set_graph_executor_optimize(self._optimizes)
        with torch.inference_mode(self._infers), torch.no_grad():
            values = {name: self._to_torch(array) for name, array in inputs.items()}
            is_keyed = torch_configs.takes_dict(self._arguments)
            returned = self._module(*([values] if is_keyed else self._in_order(values)))
        results = returned if isinstance(returned, tuple) else (returned,)
        for each in results:
            is_text = isinstance(each, list) and all(isinstance(one, str) for one in each)
            if not is_text and not isinstance(each, torch.Tensor):
                raise Refused(
                    f"The model returned a {type(each).__name__}. "
                    "Triton takes a tensor, a list of strings, or a tuple of those."
                )
        return {name: self._to_output(name, results) for name in wanted}

    def validate_output(self, name: str, datatype: str, output: Any) -> None:
        # NVIDIA's backend sends a list of strings whatever the config says.
        if output.dtype != object:
            super().validate_output(name, datatype, output)

    def _in_order(self, values: dict[str, Any]) -> list[Any]:
        names = sorted(values, key=self._places.__getitem__)
        if [self._places[name] for name in names] != list(range(len(names))):
            raise Refused(f"The inputs {', '.join(names)} must be numbered from 0, with no gap.")
        for place, (argument, kind) in enumerate(list(self._arguments.items())[: len(names)]):
            # A call from Python would convert what one from C++ does not.
            given = "List[str]" if isinstance(values[names[place]], list) else "Tensor"
            if given != kind:
                raise Refused(
                    f"The argument '{argument}' of forward is a {kind}, and Triton passes the "
                    f"input '{names[place]}' as a {given}."
                )
        return [values[name] for name in names]

    def _to_torch(self, array: Any) -> Any:
        return list(array.flat) if array.dtype == object else self._torch.from_numpy(array.copy())

    def _to_output(self, name: str, results: tuple[Any, ...]) -> Any:
        place = self._output_places[name]
        if place >= len(results):
            raise WrongOutput(
                f"'{name}' stands for output {place}, counted from 0, "
                f"and the model returned {len(results)}."
            )
        value = results[place]
        if isinstance(value, list):
            return np.array([each.encode() for each in value], dtype=object)
        if not value.dim():
            raise WrongOutput(f"The output '{name}' is a scalar. Give it an axis, by unsqueeze(0).")
        try:
            return value.detach().numpy()
        except TypeError:
            raise WrongOutput(
                f"The output '{name}' is a {value.dtype}, which Triton lacks."
            ) from None


def _refuse(faults: Iterable[tuple[str, str]]) -> None:
    for cause, fix in faults:
        raise Refused(f"{cause} {fix}")


def _load_torchvision_ops(torch: Any) -> None:
    """The native backend comes with them. Importing all of torchvision would take seconds."""
    package = importlib.util.find_spec("torchvision")
    if package and package.origin:
        for library in sorted(Path(package.origin).parent.glob("_C*.so")):
            torch.ops.load_library(str(library))
