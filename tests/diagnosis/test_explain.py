"""How `explain` joins a log, files and a request, and what it does not claim."""

import json
import shutil

import numpy as np
import pytest

from pytest_servecheck.diagnosis.explanation import UNKNOWN, explain
from pytest_servecheck.diagnosis.subject import Setup
from tests.artifacts.onnx_files import onnx_bytes
from tests.diagnosis.support import EXAMPLES, FILES, X, only, python_model, tensor, write_model

INFO, WARNING, ERROR = (f"{level}0101 10:00:00.000000 1 server.cc:1] " for level in "IWE")
TEXT_OP = (EXAMPLES / "tf-text/error.log").read_text()
STRIDES = "DLPack tensor is not contiguous. Only contiguous DLPack tensors are supported."
TRANSPOSE = '{"error": "transpose expects a vector of size 6. But input(1) is a vector of size 3"}'
FOUR_AXES = "input must be 4-dimensional[2,2,1]"
SERVED = EXAMPLES / "serving-request/models"
ROW = [[1]] * 50
SURVIVED = [
    f"{WARNING}Unable to allocate pinned system memory: CUDA driver version is insufficient",
    f"{INFO}No module named 'apex'",
    "a.py:13: UserWarning: Failed to load: libjpeg.so.8: cannot open shared object file",
    "WARNING:root:ops.so: undefined symbol: _ZN2at5zerosE",
    "ImportError: No module named 'flash_attn', falling back to eager attention",
    '{"level": "warning", "msg": "CUDA out of memory, so the batch is halved"}',
    "2024-01-01 10:00:00.000000: W loader.cc:64] Could not load dynamic library 'libcuda.so.1'; "
    "dlerror: libcuda.so.1: cannot open shared object file",
    "| exit_on_error | 1 |",
    '"OOMKilled": false,',
]


def failed_load(model, reason):
    return f"{ERROR}failed to load '{model}' version 1: Internal: {reason}\n"


def corrected(finding):
    return json.loads(finding.fix.rpartition("\n")[2])


@pytest.mark.parametrize("line", SURVIVED)
def test_what_a_server_survived_is_neither_cause_nor_first_error(line):
    finding = only(explain(f"{line}\n{ERROR}the moon is full\n{ERROR}later"), UNKNOWN)

    assert finding.evidence == f"{ERROR}the moon is full"
    only(explain(line), UNKNOWN, severity="warning")


@pytest.mark.parametrize(
    "line",
    [
        "KeyError: 'tide'",
        "2024-01-01 10:00:00,000 [mlserver] ERROR - the moon is full",
        "2024-01-01 10:00:00.000000: E serving/main.cc:1] the moon is full",
        "[01/01/2024-10:00:00] [TRT] [E] the moon is full",
        "error: creating server: the moon is full",
        "Signal (11) received.",
    ],
)
def test_the_first_real_error_of_an_unknown_log(line):
    log = f"{INFO}0 errors, failed none\nTraceback (most recent call last):\n{line}\n{INFO}bye"

    assert only(explain(log), UNKNOWN).evidence == line


@pytest.mark.parametrize(
    "reason", ["the batch input is too short", "no priority level was sent", "bad model input 'x'"]
)
def test_a_models_own_words_are_not_taken_for_tritons(reason):
    only(explain(failed_load("m", reason)), UNKNOWN)


@pytest.mark.parametrize("newline", ["\n", "\\n"], ids=["before 24.05", "escaped"])
def test_an_exception_in_a_models_code_is_placed(newline):
    lines = ["KeyError: 'tide'", "", "At:", "  /models/m/1/model.py(7): initialize"]

    found = explain(failed_load("m", newline.join(lines)))

    assert only(found, "model.python-code", "KeyError at /models/m/1/model.py:7").model == "m"


def test_one_models_cause_does_not_cover_another_that_failed():
    log = failed_load("a", "\nUnknown builtin op: acme::twice.") + failed_load(
        "b", "the moon is full"
    )

    assert [(each.model, each.rule) for each in explain(log)] == [
        ("a", "model.missing-op"),
        ("b", UNKNOWN),
    ]


def test_a_fault_in_another_models_files_is_not_cited(tmp_path):
    python_model(tmp_path, name="sound")
    broken = python_model(tmp_path, "max_batchsize: 1", name="broken")
    log = failed_load("sound", "the moon is full")

    only(explain(log, tmp_path), UNKNOWN)
    both = explain(log + failed_load("broken", "the moon is new"), broken)
    assert [(each.model, each.rule == UNKNOWN) for each in both] == [
        ("sound", True),
        ("broken", False),
    ]


def test_a_fault_that_loads_is_no_reason_for_a_failed_load(tmp_path):
    swapped = f'backend: "pytorch"\n{tensor("input", "a__1")}{tensor("input", "b__0")}'
    swapped += tensor("output", "y")
    write_model(tmp_path, swapped, {"1/model.pt": FILES / "torch/subtract.pt"})

    only(explain(failed_load("m", "the moon is full"), tmp_path), UNKNOWN)


def test_the_files_add_to_the_logs_cause_and_do_not_replace_it(tmp_path):
    config = f'backend: "onnxruntime" max_batch_size: 8\n{X}{tensor("output", "y", "3")}'
    write_model(tmp_path, config, {"1/model.onnx": onnx_bytes()})
    about_x = failed_load("m", "configuration expects datatype A for input 'x', model provides B")
    count = failed_load("m", "configuration expects 1 inputs, model provides 2")

    assert "'y'" not in only(explain(about_x, tmp_path), "model.signature", "'x' is A").cause
    only(
        explain(count, tmp_path), "model.signature", "lists 1 inputs", "files show: The output 'y'"
    )


def test_the_files_say_why_an_onnx_file_cannot_be_parsed(tmp_path):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    write_model(tmp_path, None, {"1/model.onnx": pointer})

    found = explain(failed_load("m", "Protobuf parsing failed."), tmp_path)

    only(found, "model.damaged-file", "The files show: m/1/model.onnx is a Git LFS", "git lfs pull")


def test_an_ignored_preload_and_tensorflow_1_are_cited_only_where_the_log_shows_them():
    ignored = "ERROR: ld.so: object '/x/_regex_split_ops.so' from LD_PRELOAD cannot be preloaded\n"
    first = (
        "| tensorflow | /opt/tritonserver/backends/tensorflow1/libtriton_tensorflow1.so | {} |\n"
    )

    def cause(before):
        (found,) = [each for each in explain(before + TEXT_OP) if each.rule == "model.missing-op"]
        return found.cause

    assert "ignored" not in cause("") + cause(ignored.replace("_regex_split", "_other"))
    assert "TensorFlow 1" not in cause("") + cause(first.replace("flow1", "flow2"))
    assert "Its preload was ignored: /x/_regex_split_ops.so" in cause(ignored)
    assert "The server runs TensorFlow 1" in cause(first)


@pytest.mark.parametrize(
    ("banner", "words"),
    [
        ("NVIDIA Release 21.10 (build 1)", ["==2.6.*", "backends/tensorflow2:", "version=2"]),
        ("| server_version  | 2.49.0 |", ["==2.16.*", "backends/tensorflow:"]),
        ("", ["==X.Y.*", "Name a Triton release"]),
    ],
)
def test_the_release_in_the_log_picks_the_version_of_tf_text(banner, words):
    only(explain(f"{banner}\n{TEXT_OP}"), "model.missing-op", *words)


@pytest.mark.parametrize(
    ("op", "says"),
    [
        ("Addons>Gelu", "tensorflow-addons"),
        ("DisableCopyOnRead", "TensorFlow's own"),
        ("Mine", "no op Mine"),
    ],
)
def test_an_op_that_is_not_tf_texts_is_not_said_to_be(op, says):
    finding = only(explain(TEXT_OP.replace("RegexSplitWithOffsets", op)), "model.missing-op", says)

    assert "TF Text" not in finding.cause + finding.fix


def test_tensorflow_serving_is_not_told_to_preload():
    assert "LD_PRELOAD" not in explain(TEXT_OP, setup=Setup("tfserving"))[0].fix


def test_a_crash_is_put_down_to_re2_only_with_its_frame():
    only(explain("Signal (11) received.\n 3# re2::RE2::Match(...)"), "model.symbol-clash", "Likely")
    only(explain("Signal (11) received.\n 3# memcpy"), UNKNOWN, "Signal (11)")


def test_a_size_1_axis_is_a_suspect_only_before_23_09():
    assert "size-1" in explain(STRIDES, setup=Setup("triton", "23.08"))[0].cause
    assert "size-1" not in explain(STRIDES, setup=Setup("triton", "23.09"))[0].cause


def test_the_zero_axis_of_a_request_is_named():
    body = {"inputs": [{"name": "x", "shape": [1, 0, 8], "datatype": "FP32", "data": []}]}

    for request in (body, {"x": np.ones((1, 0, 8))}):
        only(explain(STRIDES, request=request), "model.dlpack", "[1, 0, 8]: axis 1 has size 0")


def test_a_paddle_path_is_called_a_placeholder_only_if_it_looks_like_one(tmp_path):
    def cause(folder, models=None):
        return explain(f"Cannot open file {folder}/@HUB_demo@fc.w_0 for load op", models)[0].cause

    whole = shutil.copytree(FILES / "paddle/per_variable", tmp_path / "m")

    assert all("placeholder" in cause(each) for each in ("CKPT_DIR", "/a/${dir}", "{dir}/b"))
    assert "placeholder" not in cause("/data/BERT_BASE") + cause("ckpt_dir")
    assert "No weight is found missing" in cause("/data", whole)


@pytest.mark.parametrize(
    ("log", "model", "sent", "right"),
    [
        (TRANSPOSE, "series", {"instances": [[ROW, ROW]]}, {"instances": [ROW, ROW]}),
        (TRANSPOSE, "series", {"instances": [[ROW], [ROW]]}, {"instances": [ROW, ROW]}),
        (TRANSPOSE, "series", {"inputs": {"steps": [[ROW]]}}, {"inputs": {"steps": [ROW]}}),
        (
            TRANSPOSE,
            "series",
            {"signature_name": "serving_default", "instances": [{"steps": [ROW, ROW]}]},
            {"signature_name": "serving_default", "instances": [{"steps": ROW}, {"steps": ROW}]},
        ),
        (FOUR_AXES, "image", {"instances": [[[1], [2]]] * 2}, {"instances": [[[[1], [2]]] * 2]}),
    ],
    ids=["batch in a row", "1 in each row", "columns", "named rows", "no batch axis"],
)
def test_a_request_is_corrected_to_the_signature(log, model, sent, right):
    assert corrected(only(explain(log, SERVED / model, sent), "model.request")) == right


def test_a_request_that_fits_is_not_blamed():
    found = explain(TRANSPOSE, SERVED / "series", {"instances": [ROW]})

    only(found, "model.signature", "arises inside the exported graph")


def test_too_few_axes_are_not_called_too_many():
    assert "too many" not in only(explain(FOUR_AXES), "model.request", "lacks its batch axis").cause


def test_an_output_for_each_step_is_pointed_out():
    def evidence(twin):
        return explain(TRANSPOSE, EXAMPLES / f"serving-request/{twin}/export")[0].evidence

    assert "[-1, 50, 1]. 'score' has a value for each step" in evidence("broken")
    assert "each step" not in evidence("fixed")


def test_a_password_in_a_url_is_not_repeated():
    finding = only(explain(f"{ERROR}cannot reach https://ann:hunter2@store/models"), UNKNOWN)

    assert "hunter2" not in finding.evidence
