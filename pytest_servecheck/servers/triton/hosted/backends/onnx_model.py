"""ONNX files, on ONNX Runtime."""

from __future__ import annotations

import ctypes
import math
from pathlib import Path
from typing import Any

import numpy as np

from . import base, fields, onnx_configs
from .base import BF16, ModelPorts, Port, Refused
from .options import number, onnx_option_faults, switch

_DATATYPES = {
    **{"float": "FP32", "double": "FP64", "float16": "FP16", "bfloat16": "BF16"},
    **{"bool": "BOOL", "string": "STRING"},
    **{f"{u}int{bits}": f"{u.upper()}INT{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}
# By `optimization.graph.level`, as in NVIDIA's backend. Any other level turns all of them on.
_OPTIMISATIONS = {-1: "ORT_ENABLE_BASIC", 1: "ORT_ENABLE_EXTENDED", 2: "ORT_DISABLE_ALL"}
_ONNX_BF16 = 16
_SHRINKAGE = "memory.enable_memory_arena_shrinkage"


class LoadedModel(base.LoadedModel):
    signature: ModelPorts
    drops_surplus_rows = reads_all_outputs = carries_bf16 = True

    def __init__(self, folder: Path, config: Any) -> None:
        import onnxruntime

        self._value_type = onnxruntime.OrtValue
        self._run_options = _run_options(onnxruntime, config)
        options = _session_options(onnxruntime, config)
        path = base.model_file(folder, config, "model.onnx")
        # A model with external weights may be a folder.
        path = base.model_file(path, {}, "model.onnx") if base.on_disk(path).is_dir() else path
        self._session = session = onnxruntime.InferenceSession(
            str(path), options, providers=["CPUExecutionProvider"]
        )
        inputs = {each.name: _port(each) for each in session.get_inputs()}
        for each in session.get_overridable_initializers():
            inputs[each.name] = _port(each)._replace(has_default=True)
        self.signature = ModelPorts(
            inputs, {each.name: _port(each) for each in session.get_outputs()}
        )
        self._output_dims = {each["name"]: fields.dims_of(each) for each in config["output"]}

    @staticmethod
    def completes(config: Any) -> bool:
        return onnx_configs.is_partial(config)

    def complete(self, config: Any, default_max_batch: int) -> None:
        onnx_configs.complete(config, self.signature, default_max_batch)

    def validate(self, config: Any) -> None:
        onnx_configs.validate(config, self.signature)
        fed, returned = (
            {each["data_type"] for each in (*config[side], *fields.states_of(config))}
            for side in ("input", "output")
        )
        knows_bf16 = hasattr(self._value_type, "ortvalue_from_numpy_with_onnx_type")
        if "TYPE_BF16" in fed | returned and not knows_bf16:
            raise Refused(
                "A hosted backend cannot carry TYPE_BF16 on this ONNX Runtime. Use Triton's image."
            )
        # The runtime's Python API makes no `OrtValue` of strings.
        if "TYPE_BF16" in returned and "TYPE_STRING" in fed:
            raise Refused(
                "A hosted backend cannot return TYPE_BF16 for a string input. Use Triton's image."
            )

    def run(self, inputs: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
        feeds = {name: self._to_feed(name, array) for name, array in inputs.items()}
        if any(self.signature.outputs.get(name, ("",))[0] == "TYPE_BF16" for name in wanted):
            outputs = self._run_on_values(feeds, wanted)
        else:
            outputs = self._session.run(wanted, feeds, self._run_options)
        return {name: self._to_answer(name, outputs[index]) for index, name in enumerate(wanted)}

    def _run_on_values(self, feeds: dict[str, Any], wanted: list[str]) -> list[Any]:
        """`run` turns each output into an array, which fails for BF16."""
        values = {name: self._to_value(feed) for name, feed in feeds.items()}
        outputs = self._session.run_with_ort_values(wanted, values, self._run_options)
        return [_to_array(each) for each in outputs]

    def _to_value(self, feed: Any) -> Any:
        is_array = isinstance(feed, np.ndarray)
        return self._value_type.ortvalue_from_numpy(feed) if is_array else feed

    def _to_feed(self, name: str, array: Any) -> Any:
        if array.dtype == object:
            # NVIDIA's backend passes C strings, which end at the first NUL.
            return base.map_strings(lambda text: text.partition(b"\0")[0].decode(), array)
        if name in self.signature.inputs and not self.signature.inputs[name].shape:
            # Of a whole batch, too, a scalar gets only the first value.
            array = array.ravel()[:1].reshape(())
        if array.dtype == BF16:
            bits = array.view(np.uint16)
            return self._value_type.ortvalue_from_numpy_with_onnx_type(bits, _ONNX_BF16)
        return array

    def _to_answer(self, name: str, output: Any) -> Any:
        output = base.map_strings(str.encode, output)
        return output if output.ndim else output.reshape(self._output_dims.get(name, ()))


def _to_array(value: Any) -> Any:
    if value.data_type() != "tensor(bfloat16)":
        return value.numpy()
    content = ctypes.string_at(value.data_ptr(), math.prod(value.shape()) * BF16.itemsize)
    return np.frombuffer(content, BF16).reshape(value.shape())


def _run_options(onnxruntime: Any, config: Any) -> Any:
    options = onnxruntime.RunOptions()
    # A GPU's arena is missing here through no fault of the model's.
    arenas = [each for each in fields.parameter(config, _SHRINKAGE).split(";") if each[:3] != "gpu"]
    if any(arenas):
        options.add_run_config_entry(_SHRINKAGE, ";".join(arenas))
    return options


def _session_options(onnxruntime: Any, config: Any) -> Any:
    given = fields.parameters(config)
    optimization = config.get("optimization", {})
    on_cpu = optimization.get("execution_accelerators", {}).get("cpu_execution_accelerator", ())
    for cause, fix in onnx_option_faults(given, [each["name"] for each in on_cpu]):
        raise Refused(f"{cause} {fix}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = max(number(given.get("intra_op_thread_count", "")) or 0, 0)
    options.inter_op_num_threads = max(number(given.get("inter_op_thread_count", "")) or 0, 0)
    if number(given.get("execution_mode", "")):
        options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    options.enable_cpu_mem_arena = switch(given.get("enable_mem_arena", "1"))
    options.enable_mem_pattern = switch(given.get("enable_mem_pattern", "1"))
    level = int(optimization.get("graph", {}).get("level", 0))
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, _OPTIMISATIONS.get(level, "ORT_ENABLE_ALL")
    )
    for library in fields.op_libraries(config):
        options.register_custom_ops_library(library)
    return options


def _port(argument: Any) -> Port:
    # NVIDIA's backend refuses it even if the config leaves it out.
    if not argument.type.startswith("tensor("):
        raise Refused(
            f"The model's '{argument.name}' is a {argument.type}, and Triton carries only tensors."
        )
    datatype = _DATATYPES.get(argument.type[len("tensor(") : -1], "INVALID")
    shape = tuple(size if isinstance(size, int) else -1 for size in argument.shape)
    return Port(f"TYPE_{datatype}", shape)
