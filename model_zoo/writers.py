"""Write a model's files with the real frameworks, in forms that the oldest servers read.

For the `build.py` in a model's folder. It needs the `zoo` extra, and no check imports it.
"""

from __future__ import annotations

import io
import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf
import torch
from tensorflow.core.protobuf import saved_model_pb2

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import DTYPES, Array, TensorSpec
from pytest_servecheck.model_zoo.formats import FILES

# ONNX Runtime 1.3, in Triton 20.06, reads these.
_IR_VERSION = 6
_OPSET = 11


def write_onnx(
    folder: Path, model: Model, nodes: Sequence[Any], weights: Mapping[str, Array]
) -> None:
    def declare(spec: TensorSpec) -> Any:
        element = onnx.helper.np_dtype_to_tensor_dtype(DTYPES[spec.datatype])
        return onnx.helper.make_tensor_value_info(spec.name, element, ["batch", *spec.shape])

    graph = onnx.helper.make_graph(
        nodes,
        model.name,
        [*map(declare, model.inputs)],
        [*map(declare, model.outputs)],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    versions = {"": _OPSET, **{node.domain: 1 for node in nodes if node.domain}}
    opsets = [onnx.helper.make_opsetid(*each) for each in versions.items()]
    built = onnx.helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
    onnx.checker.check_model(built, full_check=True)
    onnx.save(built, str(folder / FILES["onnx"]))


def write_torchscript(folder: Path, source: str, weights: Mapping[str, Array]) -> None:
    """`source` defines `forward` in TorchScript, and finds the weights on `self`."""
    holder = torch.nn.Module()
    for name, array in weights.items():
        holder.register_parameter(name, torch.nn.Parameter(torch.from_numpy(array.copy()), False))
    # torch 2.16 no longer offers this as torch.jit.script.
    module = torch.jit._recursive.create_script_module(holder, lambda _: [], share_types=False)
    module.define(source)
    saved = zipfile.ZipFile(io.BytesIO(module.save_to_buffer()))
    with zipfile.ZipFile(folder / FILES["torch"], "w") as archive:
        for name in saved.namelist():
            # An older torch cannot read today's source maps, and the id differs at each save.
            if not name.endswith((".debug_pkl", "serialization_id")):
                # torch 1.5 crashes on the list of buffers.
                content = saved.read(name).replace(b"  __buffers__ = []\n", b"")
                archive.writestr(zipfile.ZipInfo(name), content)


def write_saved_model(
    folder: Path,
    model: Model,
    serve: Callable[..., Any],
    variables: Sequence[Any] = (),
    *,
    stem: str = "model",
    others: Mapping[str, Callable[..., Any]] | None = None,
) -> None:
    """`serve` takes the model's inputs in order, and returns its outputs by name.

    So do the `others`, which are further signatures. `stem` names one of several in a folder.
    """

    def declare(spec: TensorSpec) -> Any:
        sizes = [-1, *spec.shape] if model.max_batch else spec.shape
        shape = [None if size == -1 else size for size in sizes]
        return tf.TensorSpec(shape, tf.as_dtype(DTYPES[spec.datatype]), spec.name)

    module = tf.Module()
    module.tracked = list(variables)
    signatures = {
        name: tf.function(each, input_signature=[*map(declare, model.inputs)], autograph=False)
        for name, each in {"serving_default": serve, **(others or {})}.items()
    }
    path = (folder / FILES["tensorflow"]).with_stem(stem)
    shutil.rmtree(path, ignore_errors=True)
    tf.saved_model.save(module, str(path), signatures=signatures)
    # The fingerprint differs at each save, and git cannot hold an empty folder.
    (path / "fingerprint.pb").unlink()
    (path / "assets").rmdir()
    _drop_later_additions(path / "saved_model.pb")


def _drop_later_additions(file: Path) -> None:
    """An attribute for debugging and an op that saves memory: an older TensorFlow knows neither."""
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    graph = saved.meta_graphs[0].graph_def
    for node in graph.node:
        node.attr.pop("debug_name", None)
    for function in graph.library.function:
        for node in function.node_def:
            if node.op == "DisableCopyOnRead":
                node.op = "NoOp"
                del node.input[:]
    file.write_bytes(saved.SerializeToString(deterministic=True))
