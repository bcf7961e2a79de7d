"""A model's folder in a Triton repository."""

from __future__ import annotations

import json
from collections.abc import Iterator

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec

# How a config names each runtime.
_SELECTORS = {
    "python": 'backend: "python"',
    "onnx": 'platform: "onnxruntime_onnx"',
    "torch": 'platform: "pytorch_libtorch"',
    "tensorflow": 'platform: "tensorflow_savedmodel"',
    "tensorrt": 'platform: "tensorrt_plan"',
    "caffe2": 'platform: "caffe2_netdef"',
    "paddle": 'backend: "paddle"',
    "ensemble": 'platform: "ensemble"',
}


def layout(model: Model, *, gpu: bool) -> Files:
    config = "".join(f"{line}\n" for line in _config_lines(model, gpu))
    # An ensemble has no files, and still needs its version folder.
    contents = model.files or {".keep": b""}
    files = {
        "config.pbtxt": config.encode(),
        **{f"{number}/{name}": contents[name] for number in model.versions for name in contents},
        **model.overrides,
    }
    return {name: content for name, content in files.items() if content is not None}


def _config_lines(model: Model, gpu: bool) -> Iterator[str]:
    yield f"name: {_quoted(model.name)}"
    yield _SELECTORS[model.runtime]
    yield f"max_batch_size: {model.max_batch}"
    yield from (f"input {{ {_tensor(spec)} }}" for spec in model.inputs)
    yield from (f"output {{ {_tensor(spec)} }}" for spec in model.outputs)
    if model.runtime != "ensemble":
        # With no list, a server that has several GPUs would start as many instances on each.
        kind = "KIND_GPU gpus: [0]" if gpu else "KIND_CPU"
        yield f"instance_group {{ kind: {kind} count: {model.instances} }}"
    if batching := model.batching:
        delay = f"max_queue_delay_microseconds: {round(batching.delay_s * 1e6)}"
        yield f"dynamic_batching {{ {delay} preferred_batch_size: {list(batching.preferred)} }}"
    if model.decoupled:
        yield "model_transaction_policy { decoupled: true }"
    for key, value in model.parameters.items():
        yield f"parameters {{ key: {_quoted(key)} value {{ string_value: {_quoted(value)} }} }}"
    yield model.native_config.get("triton", "")


def _tensor(spec: TensorSpec) -> str:
    datatype = "STRING" if spec.datatype == "BYTES" else spec.datatype
    # A config cannot have empty dims: a scalar is one value, reshaped.
    dims = f"dims: {list(spec.shape)}" if spec.shape else "dims: [1] reshape { shape: [] }"
    ragged = " allow_ragged_batch: true" if spec.ragged else ""
    optional = " optional: true" if spec.optional else ""
    return f"name: {_quoted(spec.name)} data_type: TYPE_{datatype} {dims}{ragged}{optional}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
