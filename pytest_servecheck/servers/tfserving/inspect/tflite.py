"""A version that holds a TFLite model. Source: saved_model_bundle_factory.cc of the server."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.errors import Damaged
from pytest_servecheck.artifacts.files import COPY_AGAIN, is_present, require_format
from pytest_servecheck.artifacts.saved_model import GRAPH_FILE
from pytest_servecheck.diagnosis.subject import Findings, Subject
from pytest_servecheck.servers.tfserving.config import TFLITE_FILE, is_on

_FLAG = "prefer_tflite_model"
# A FlatBuffer names its kind after the offset of its root.
_IDENTIFIER = b"TFL3"


def is_tflite(model: Subject, folder: Path) -> bool:
    """Whether the version is meant to be served from that file, and not from a SavedModel."""
    is_preferred = is_on(_FLAG, model.setup.arguments)
    has_graph = any(is_present(folder / name) for name in (GRAPH_FILE, f"{GRAPH_FILE}txt"))
    return is_present(folder / TFLITE_FILE) and (is_preferred or not has_graph)


def check_tflite(model: Subject, folder: Path) -> Findings:
    file = folder / TFLITE_FILE
    if not is_on(_FLAG, model.setup.arguments):
        # With no target, the server's flags are not known.
        yield (model.error if model.setup.server else model.warning)(
            "model.arguments",
            f"The version is a TFLite model, which TensorFlow Serving loads only with --{_FLAG}.",
            f"{model.show(folder)} has {TFLITE_FILE}, and no {GRAPH_FILE}.",
            f"Add --{_FLAG}=true to the target's arguments.",
        )
    if require_format(file, "a TFLite model")[4:8] != _IDENTIFIER:
        raise Damaged(file, "is no TFLite model", COPY_AGAIN)
