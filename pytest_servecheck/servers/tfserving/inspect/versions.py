"""A model in TensorFlow Serving's layout: its versions, its warm-up, and what a release has."""

from __future__ import annotations

import struct
from pathlib import Path

from pytest_servecheck.artifacts.errors import Damaged, ReadError
from pytest_servecheck.artifacts.files import COPY_AGAIN, is_present, opened, size_of
from pytest_servecheck.artifacts.saved_model import (
    DEFAULT_SIGNATURE,
    DEFAULT_TAG,
    GRAPH_FILE,
    MetaGraph,
    read_saved_model,
)
from pytest_servecheck.diagnosis.checks import layout
from pytest_servecheck.diagnosis.ops import tensorflow_ops, tensorflow_text_ops
from pytest_servecheck.diagnosis.subject import (
    FORMAT_VERSION,
    MISSING_OP,
    Findings,
    Subject,
    listed,
    shape_text,
    version_key,
)
from pytest_servecheck.servers.tfserving.config import BATCHING_FILE, batches_every_model, is_on
from pytest_servecheck.servers.tfserving.inspect.exports import check_saved_model
from pytest_servecheck.servers.tfserving.inspect.tflite import check_tflite, is_tflite
from pytest_servecheck.servers.tfserving.models_config import (
    MODELS_CONFIG,
    Entry,
    read_entries,
    version_folders,
)
from pytest_servecheck.servers.tfserving.releases import FIRST_WITH_TEXT_OP

_WARM_UP = "assets.extra/tf_serving_warmup_requests"
_MOST_WARM_UPS = 1000
# A TFRecord: the length, its checksum, the content, and its checksum.
_RECORD_HEAD, _CHECKSUM = struct.Struct("<Q4x"), 4


def check_model(model: Subject) -> Findings:
    folders = layout.subfolders(model.folder)
    if folders and version_folders(model.folder):
        yield from _check_served_versions(model)
        return
    yield layout.no_versions(model, "TensorFlow Serving")
    yield from map(model.fault, layout.links_to_nowhere(model.folder))
    for place in (each for each in (model.folder, *folders) if is_present(each / GRAPH_FILE)):
        yield from model.guarded(check_saved_model(model, place))


def _check_served_versions(model: Subject) -> Findings:
    try:
        entry = read_entries(model.folder.parent).get(model.folder.name, Entry())
    except ReadError as error:
        yield model.fault(error, "model.config-syntax")
        entry = Entry()
    served = entry.served(model.folder)
    yield from _check_entry(model, entry, list(served))
    for folder in served.values():
        yield from model.guarded(_check_version(model, folder))


def _check_entry(model: Subject, entry: Entry, served: list[int]) -> Findings:
    present = list(version_folders(model.folder))
    if absent := sorted({*(entry.specific or ())} - {*present}):
        yield model.error(
            "model.version-folder",
            f"{MODELS_CONFIG} asks for version {', '.join(map(str, absent))}, which has no folder.",
            f"The versions present are {present}.",
            "Add the folder, or correct model_version_policy.",
        )
    for label, version in entry.labels:
        if version not in served:
            yield model.error(
                "model.version-folder",
                f"The label {label!r} stands for version {version}, which is not served.",
                f"{MODELS_CONFIG} has the versions {served} served.",
                "Point the label at a served version, or widen model_version_policy.",
            )


def _check_version(model: Subject, folder: Path) -> Findings:
    is_lite = is_tflite(model, folder)
    yield from (check_tflite if is_lite else check_saved_model)(model, folder)
    if is_present(folder / _WARM_UP) and is_on("enable_model_warmup", model.setup.arguments, True):
        yield from model.guarded(_check_warm_up(model, folder / _WARM_UP))
    if is_lite or not model.setup.server or not is_present(folder / GRAPH_FILE):
        return
    for graph in (each for each in read_saved_model(folder) if DEFAULT_TAG in each.tags):
        file = model.show(folder / GRAPH_FILE)
        yield from _check_release(model, graph, file)
        has_own = is_on("enable_batching", model.setup.arguments) and is_present(
            folder / BATCHING_FILE
        )
        if has_own or batches_every_model(model.setup.arguments):
            yield from _check_batch_axis(model, graph, file)


def _check_warm_up(model: Subject, path: Path) -> Findings:
    size, count = size_of(path), 0
    with opened(path) as file:
        while file.tell() < size and count <= _MOST_WARM_UPS:
            head = file.read(_RECORD_HEAD.size).ljust(_RECORD_HEAD.size, b"\xff")
            end = file.tell() + _RECORD_HEAD.unpack(head)[0] + _CHECKSUM
            if end > size:
                reason = "is cut off, or is no uncompressed TFRecord file"
                raise Damaged(path, reason, f"{COPY_AGAIN} Write it with tf.io.TFRecordWriter.")
            file.seek(end)
            count += 1
    if count > _MOST_WARM_UPS:
        cause = f"The warm-up has more than {_MOST_WARM_UPS} requests, so the load fails."
        yield model.error(
            "model.config-invalid", cause, model.show(path), "Keep a few typical ones."
        )


def _check_release(model: Subject, graph: MetaGraph, file: str) -> Findings:
    text_ops = sorted(graph.ops & tensorflow_text_ops().keys())
    if text_ops and not model.setup.stock_image:
        cause = f"The op {listed(text_ops)} is of TF Text, which a build of the server may lack."
        fix = "The official images have it linked in. For this one, send the model a request."
        yield model.warning(MISSING_OP, cause, file, fix)
    if not (version := model.setup.stack.get("tensorflow")):
        return
    since = {**tensorflow_ops(), **(FIRST_WITH_TEXT_OP if model.setup.stock_image else {})}
    if newer := sorted(
        op for op in graph.ops if version_key(since.get(op, "")) > version_key(version)
    ):
        needed = max((since[op] for op in newer), key=version_key)
        yield model.error(
            MISSING_OP,
            f"The op {listed(newer)} is not linked into TensorFlow Serving {version}.",
            file,
            f"Use TensorFlow Serving {needed} or later, or export the model without it.",
        )
    elif version_key(graph.producer) > version_key(version):
        yield model.warning(
            FORMAT_VERSION,
            f"The export is newer than the server's TensorFlow, which is {version}.",
            f"{file} was written by TensorFlow {graph.producer}.",
            f"Export with TensorFlow {version}, or compare the answers with expected ones.",
        )


def _check_batch_axis(model: Subject, graph: MetaGraph, file: str) -> Findings:
    for name, signature in graph.signatures.items():
        fixed = [
            f"{key!r} {shape_text(port.shape)}"
            for key, port in (*signature.inputs.items(), *signature.outputs.items())
            if port.shape is not None and port.shape[:1] != (-1,)
        ]
        if fixed:
            yield (model.error if name == DEFAULT_SIGNATURE else model.warning)(
                "model.batch-axis",
                f"--enable_batching joins requests along axis 0, and the signature {name!r} has no "
                "room for that. It works for one caller, and fails when two come at once.",
                f"{file} has {', '.join(fixed)}.",
                "Export it with None as axis 0 of each input and output, or turn batching off.",
            )
