"""Every known message, from the program that writes it wherever that can be had."""

import ctypes
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from pytest_servecheck.core.toml import read_toml
from pytest_servecheck.diagnosis.explanation import explain
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.diagnosis.scan import scan_log, symptoms
from tests.artifacts.libraries import build_library
from tests.artifacts.onnx_files import onnx_bytes, save_with_external_data
from tests.diagnosis.posted import MESSAGES
from tests.diagnosis.support import EXAMPLES, text_of
from tests.diagnosis.symptom_sources import FROM_TRITON
from tests.running import run_command
from tests.servers.triton.native_cases.recording import read_recording

HERE = Path(__file__).parent
LOGS = HERE / "logs"
REPORTED = read_toml(HERE / "reported_messages.toml")
# What a framework wrote: its file, the symptom, and what the finding says.
CAPTURED = [
    (LOGS / "paddle-cut.txt", "paddle-cut", "cut off"),
    (LOGS / "paddle-file.txt", "paddle-file", "'@HUB_demo@fc.w_0' in model"),
    (LOGS / "paddle-program.txt", "paddle-program", "model/absent.json"),
    (LOGS / "tensorflow-checkpoint.txt", "tensorflow-checkpoint", "variables/"),
    (LOGS / "tensorflow-checkpoint-cut.txt", "tensorflow-checkpoint", "variables/"),
    (LOGS / "tensorflow-graph-parse.txt", "tensorflow-graph-parse", "cannot be parsed"),
    (LOGS / "tensorflow-op.txt", "tensorflow-op", "is in _regex_split_ops.so"),
    (LOGS / "tensorflow-placeholder.txt", "tensorflow-placeholder", "'serving_default_x'"),
    (LOGS / "tensorflow-variable.txt", "tensorflow-variable", "variable dense/kernel. Likely"),
    (LOGS / "torch-archive.txt", "torch-archive", "torch.save"),
    (LOGS / "torch-op.txt", "torch-op", "no op acme::twice."),
    (LOGS / "torch-zip.txt", "torch-zip", "cut off"),
    (EXAMPLES / "caffe2/error.log", "caffe2-blob", "The op Cast reads the blob 'data'"),
    (EXAMPLES / "dlpack-crop/error.log", "dlpack-strides", "zero-size axis"),
    (EXAMPLES / "serving-request/broken/image.log", "input-rank", "one axis too many"),
    (EXAMPLES / "serving-request/broken/series.log", "transpose-rank", "one axis too many"),
]
GATHER = "i = Constant<value = int64[1] {9}>() y = Gather(x, i)"
# Symptom: a model that ONNX Runtime refuses, and what the finding says.
ONNX = {
    "onnx-ir": (onnx_bytes(ir=99), "IR version 99"),
    "onnx-opset": (onnx_bytes(opset=99), "opset 99"),
    "onnx-op": (onnx_bytes("y = acme.Grid(x)", domain="acme"), "no op acme:Grid."),
    "onnx-op-version": (onnx_bytes("y = HardSwish(x)"), "no op HardSwish at opset 12"),
    "onnx-kernel": (onnx_bytes("y = Relu(x)", "(int16[n] x) => (int16[n] y)", opset=14), "Relu"),
    "onnx-parse": (onnx_bytes()[:50], "cannot be parsed"),
    "onnx-unfed": (onnx_bytes("y = MatMul(x, lost)"), "'lost'"),
    "onnx-index": (onnx_bytes(GATHER, "(float[n, 4] x) => (float[1, 4] y)"), "index of 9"),
}
# Symptom: a generated model that NVIDIA's backend gave it for, and what the finding says.
RECORDED = {
    "onnx-absent-file": ("onnx-1-25", "1/net.bin, which is missing"),
    "onnx-control": ("onnx-1-110", "the shape [1,1]"),
    "onnx-supplied-input": ("onnx-1-146", "the input 'lost'"),
    "parameter-value": ("torch-1-54", "got 'yes'"),
    "torch-dicts": ("torch-1-15", "a dict beside"),
    "torch-sequence-names": ("torch-1-13", "<name>__<index>"),
    "torch-strings": ("torch-1-36", "The input 'texts'"),
}
# Those that test_clutter.py draws from Triton.
FROM_CLUTTER = {"broken-link"}
WITH_OTHER_SERVERS = {
    *("json-bom", "matmul-rank", "sklearn-features", "sklearn-trees", "sklearn-vector", "v1-body")
}
OF_OTHER_SERVERS = {
    *("kserve-strings", "no-servable-version", "plain-inputs", "plain-instances"),
    *("ragged-instances", "serving-batch", "tensorflow-signature"),
}
FROM_THE_SYSTEM = {"onnx-external", "preload-ignored", "symbol"}


def check(text, symptom, says):
    assert symptom in scan_log(text).sightings, text
    (finding,) = explain(text)
    assert says in text_of(finding).replace(finding.evidence, "")
    assert finding.severity == "error"


def onnx_error(model):
    with pytest.raises(Exception, match="ONNXRuntimeError") as raised:
        onnxruntime.InferenceSession(model).run(None, {"x": np.ones((1, 4), np.float32)})
    return str(raised.value)


@pytest.mark.parametrize(("file", "symptom", "says"), CAPTURED, ids=[each[1] for each in CAPTURED])
def test_a_captured_error(file, symptom, says):
    check(file.read_text(), symptom, says)


@pytest.mark.parametrize("symptom", ONNX)
def test_an_error_of_onnx_runtime(symptom):
    model, says = ONNX[symptom]

    check(onnx_error(model), symptom, says)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"1234")])
def test_onnx_runtime_without_its_external_data(tmp_path, damage):
    damage(save_with_external_data(tmp_path / "model.onnx"))

    check(onnx_error(tmp_path / "model.onnx"), "onnx-external", "missing or cut off")


def test_the_loader_ignores_a_preload(tmp_path):
    run = run_command(tmp_path, ["env", "LD_PRELOAD=/absent/ops.so", "true"])

    check(run.output, "preload-ignored", "/absent/ops.so was ignored")


def test_the_loader_misses_a_symbol(tmp_path):
    library = build_library(tmp_path / "op.so", "extern int absent; int op() { return absent; }")

    with pytest.raises(OSError, match="undefined") as raised:
        ctypes.CDLL(str(library))

    check(str(raised.value), "symbol", "op.so needs the symbol absent")


@pytest.mark.parametrize("symptom", REPORTED)
def test_a_reported_message(symptom):
    check(REPORTED[symptom][0], symptom, REPORTED[symptom][1])


@pytest.mark.parametrize("symptom", RECORDED)
def test_a_recorded_message(symptom):
    name, says = RECORDED[symptom]
    seen = read_recording()[name]

    check(seen.get("refused") or seen["error"], symptom, says)


def test_every_symptom_has_a_test():
    tested = {*FROM_TRITON, *FROM_THE_SYSTEM, *ONNX, *REPORTED, *(each[1] for each in CAPTURED)}
    tested |= RECORDED.keys()
    # What only MLServer, KServe or TensorFlow Serving has logged is tested with those servers.
    # test_pasted.py has the gists.
    known = {e.name for e in symptoms(inspector_named("triton")) if e.rule and not e.gist_of}
    known -= {each.symptom for each in MESSAGES} - tested

    assert known - WITH_OTHER_SERVERS == tested - OF_OTHER_SERVERS | FROM_CLUTTER
