"""Each rule about a model's file: tripped by a broken model, and silent on its sound twin."""

import shutil

import onnx
import onnxruntime
import pytest

from pytest_servecheck.diagnosis.ops import onnx_ops
from tests.artifacts.libraries import build_library
from tests.artifacts.onnx_files import onnx_bytes, onnx_model, save_with_external_data
from tests.diagnosis.support import (
    EXAMPLES,
    FILES,
    X,
    cut,
    errors,
    inspect,
    only,
    tensor,
    write_model,
)

Y2 = tensor("output", "y", "2")
BATCHED = "max_batch_size: 8\n"
WORD_COUNT = EXAMPLES / "tf-text/models/word_count"
REGEX_OPS = "/opt/text/_regex_split_ops.so"


def with_onnx(root, config=BATCHED + X + Y2, content=None):
    files = {"1/model.onnx": content or onnx_bytes()}
    return write_model(root, f'backend: "onnxruntime"\n{config}', files)


def with_saved_model(root, name="dense", config=BATCHED + X + Y2):
    files = {"1/model.savedmodel": FILES / "tensorflow" / name}
    return write_model(root, f'platform: "tensorflow_savedmodel"\n{config}', files)


def with_torch(root, name, *inputs, datatype="FP32"):
    listed = "".join(tensor("input", each, datatype=datatype) for each in inputs)
    listed += tensor("output", "y")
    return write_model(
        root, f'backend: "pytorch"\n{listed}', {"1/model.pt": FILES / f"torch/{name}.pt"}
    )


def op_library(path):
    return f'model_operations {{ op_library_filename: "{path}" }}\n'


@pytest.mark.parametrize("build", [with_onnx, with_saved_model])
@pytest.mark.parametrize(
    "config",
    [
        BATCHED + X + Y2,
        tensor("input", "x", "3, 4") + tensor("output", "y", "-1, 2"),
        BATCHED + tensor("input", "x", "2, 2", more="reshape { shape: [4] }") + Y2,
        X,
        "",
    ],
    ids=["batched", "fixed rows", "reshaped", "completed batch axis", "completed"],
)
def test_a_config_that_fits_the_signature_has_no_finding(tmp_path, build, config):
    assert inspect(build(tmp_path, config=config), release=None) == []


@pytest.mark.parametrize("build", [with_onnx, with_saved_model])
@pytest.mark.parametrize(
    ("config", "words"),
    [
        (BATCHED + tensor("input", "x", "-1, 4") + Y2, ["repeat the batch axis", "dims: [4]"]),
        (BATCHED + tensor("input", "x", "5") + Y2, ["another shape", "dims: [4]"]),
        (BATCHED + tensor("input", "x", "-1") + Y2, ["another shape"]),
        (BATCHED + tensor("input", "xs") + Y2, ["input 'xs'", "Did you mean 'x'?"]),
        (BATCHED + X + tensor("output", "z", "2"), ["output 'z'"]),
        (BATCHED + tensor("input", "x", datatype="FP16") + Y2, ["data_type: TYPE_FP32"]),
        (BATCHED + tensor("input", "x", more="allow_ragged_batch: true") + Y2, ["ragged"]),
    ],
)
def test_a_config_is_held_against_the_signature(tmp_path, build, config, words):
    only(inspect(build(tmp_path, config=config), release=None), "model.signature", *words)


@pytest.mark.parametrize(
    ("ports", "config", "rule", "says"),
    [
        ("(float[1, 4] x) => (float[n, 2] y)", BATCHED + X + Y2, "signature", "cannot batch"),
        (
            "(float[n, 4] x) => (float[5, 2] y)",
            X + tensor("output", "y", "5, 2"),
            "signature",
            "lacks",
        ),
        ("(float[n, 4] x, bool z) => (float[n, 2] y)", BATCHED + X + Y2, "unfed-input", "'z'"),
        (
            "(float[n, 4] x) => (float[n, 2] y)",
            BATCHED + tensor("input", "x", more="optional: true") + Y2,
            "signature",
            "optional",
        ),
    ],
)
def test_what_the_onnx_backend_refuses(tmp_path, ports, config, rule, says):
    only(inspect(with_onnx(tmp_path, config, onnx_bytes(ports=ports))), f"model.{rule}", says)


@pytest.mark.parametrize(
    ("body", "header", "rule", "says"),
    [
        ("y = MatMul(x, lost)", {}, "model.unfed-input", "op MatMul reads 'lost'"),
        ("h = MatMul(x, w) y = Warp(h)", {}, "model.missing-op", "no op 'Warp'"),
        ("h = MatMul(x, w) y = HardSwish(h)", {}, "model.missing-op", "came in opset 14"),
        ("y = mmdeploy.Grid(x)", {"domain": "mmdeploy"}, "model.missing-op", "libmmdeploy_onnx"),
    ],
)
def test_a_graph_that_onnx_runtime_refuses(tmp_path, body, header, rule, says):
    content = onnx_bytes(body, **header)

    only(inspect(with_onnx(tmp_path, content=content)), rule, says)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        onnxruntime.InferenceSession(content)


def test_the_op_list_is_that_of_the_onnx_standard():
    schemas = onnx.defs.get_all_schemas_with_history()
    dated = [each for each in schemas if not each.domain and each.since_version <= 25]

    assert all(onnx_ops()[each.name] <= each.since_version for each in dated)


def test_an_onnx_op_needs_its_library_in_the_config_and_not_preloaded(tmp_path):
    library = str(build_library(tmp_path / "ops.so", 'const char *name = "Grid";'))
    content = onnx_bytes("y = acme.Grid(x)", domain="acme")
    config = BATCHED + X + Y2

    assert inspect(with_onnx(tmp_path / "a", config + op_library(library), content)) == []
    preloaded = inspect(with_onnx(tmp_path / "b", config, content), preload=(library,))
    only(preloaded, "model.missing-op", "LD_PRELOAD does not register")
    elsewhere = inspect(with_onnx(tmp_path / "c", config + op_library("/opt/ops.so"), content))
    only(elsewhere, "model.unread", "/opt/ops.so", severity="warning")


@pytest.mark.parametrize(
    ("header", "last_without", "says"),
    [({"ir": 10}, "24.04", "IR version 10"), ({"opset": 19}, "23.08", "opset 19")],
)
def test_a_format_newer_than_the_release(tmp_path, header, last_without, says):
    folder = with_onnx(tmp_path, content=onnx_bytes(**header))
    first_with = f"{last_without[:3]}{int(last_without[3:]) + 1:02}"

    only(inspect(folder, last_without), "model.format-version", says, f"Triton {first_with}")
    assert inspect(folder, first_with) == []
    assert inspect(folder, last_without, stock_image=False) == []


def test_onnx_weights_that_are_cut_absent_or_elsewhere(tmp_path):
    folder = with_onnx(tmp_path)
    data = save_with_external_data(folder / "1/model.onnx")
    assert inspect(folder) == []

    cut(data, 31)
    only(errors(inspect(folder)), "model.weights", "is cut off", "needs 32 bytes")
    data.unlink()
    only(inspect(folder), "model.weights", "weights.bin is missing")
    model = onnx.load(folder / "1/model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    only(
        inspect(with_onnx(tmp_path, content=model.SerializeToString())), "model.weights", "outside"
    )


def test_an_onnx_weight_with_too_little_data(tmp_path):
    model = onnx_model()
    model.graph.initializer[0].raw_data = bytes(4)

    only(inspect(with_onnx(tmp_path, content=model.SerializeToString())), "model.weights", "'w'")


@pytest.mark.parametrize(
    ("name", "rule", "says"),
    [
        ("untracked", "model.untracked-variable", "'dense/bias', 'dense/kernel'"),
        ("unfed", "model.unfed-input", "placeholder 'rate'"),
        ("python", "model.missing-op", "calls Python through 'PyFunc'"),
    ],
)
def test_an_export_that_loads_and_cannot_answer(tmp_path, name, rule, says):
    only(inspect(with_saved_model(tmp_path, name, ""), release=None), rule, says)


def test_a_checkpoint_that_is_cut_or_absent(tmp_path):
    folder = with_saved_model(tmp_path)
    variables = folder / "1/model.savedmodel/variables"

    cut(variables / "variables.data-00000-of-00001", 100)
    only(inspect(folder, None), "model.weights", "is cut off", "it has 100")
    shutil.rmtree(variables)
    only(inspect(folder, None), "model.weights", "variables.index is missing")


@pytest.mark.parametrize(
    ("key", "says"), [("TF_SIGNATURE_DEF", "no signature 'lable'"), ("TF_GRAPH_TAG", "tag 'lable'")]
)
def test_a_signature_or_tag_that_the_export_lacks(tmp_path, key, says):
    config = f'parameters {{ key: "{key}" value {{ string_value: "lable" }} }}'

    only(inspect(with_saved_model(tmp_path, config=config), None), "model.signature", says)


def test_a_saved_model_at_the_wrong_depth(tmp_path):
    platform, dense = 'platform: "tensorflow_savedmodel"', FILES / "tensorflow/dense"
    shallow = write_model(tmp_path, platform, {"1": dense}, "shallow")
    deep = write_model(tmp_path, platform, {"1/model.savedmodel/export": dense}, "deep")

    only(inspect(shallow), "model.layout", "as TensorFlow Serving wants")
    only(inspect(deep), "model.layout", "one folder too deep")


def test_a_frozen_graph_is_held_against_the_config(tmp_path):
    files = {"1/model.graphdef": FILES / "tensorflow/frozen.graphdef"}

    assert inspect(write_model(tmp_path, X + Y2, files)) == []
    only(inspect(write_model(tmp_path, X + tensor("output", "z"), files)), "model.signature", "'z'")


def test_the_tensorflow_of_the_release_matters(tmp_path):
    folder = with_saved_model(tmp_path)
    warning = {"severity": "warning"}

    only(inspect(folder, "23.05"), "model.format-version", "newer than", "2.12", **warning)
    only(errors(inspect(folder, "25.03")), "model.backend", "no tensorflow backend after 25.02")
    assert errors(inspect(folder, "25.02")) == []
    assert any("with TensorFlow 1" in each.cause for each in inspect(folder, "22.07"))
    chosen = inspect(folder, "22.07", arguments=("--backend-config=tensorflow,version=2",))
    assert not any("TensorFlow 1" in each.cause for each in chosen)


def test_a_text_op_needs_its_own_library(tmp_path):
    def missing(**setup):
        return [each for each in inspect(WORD_COUNT, **setup) if each.rule == "model.missing-op"]

    lacking = str(build_library(tmp_path / "_regex_split_ops.so", "int nothing;"))

    only(missing(release="23.05"), "model.missing-op", "tensorflow-text==2.12.*", "tensorflow:$LD_")
    only(missing(preload=("/opt/text/_normalize_ops.so",)), "model.missing-op", "_regex_split_ops")
    only(missing(preload=(lacking,)), "model.missing-op")
    only(missing(stock_image=False), "model.missing-op", severity="warning")
    assert missing(preload=(REGEX_OPS,)) == []


def test_a_preload_that_cannot_be_read_is_not_taken_as_sound():
    only(
        inspect(WORD_COUNT, None, preload=(REGEX_OPS,)),
        "model.unread",
        REGEX_OPS,
        severity="warning",
    )


def test_a_config_can_name_a_tensorflow_library_from_23_01(tmp_path):
    folder = shutil.copytree(WORD_COUNT, tmp_path / "m")
    write_model(tmp_path, (folder / "config.pbtxt").read_text() + op_library(REGEX_OPS))

    assert errors(inspect(folder, "23.01")) == []
    only(errors(inspect(folder, "22.12")), "model.missing-op")


def test_tensorflow_serving_has_its_own_layout_and_text_ops(tmp_path):
    export = WORD_COUNT / "1/model.savedmodel"
    numbered = write_model(tmp_path, None, {"1": export}, "numbered")
    named = write_model(tmp_path, None, {"v0.1": export}, "named")

    assert inspect(numbered, None, server="tfserving") == []
    only(inspect(named, None, server="tfserving"), "model.version-folder", "'v0.1' is not a whole")
    only(inspect(export, None, server="tfserving"), "model.version-folder", "no numbered folder")


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("subtract", ["b", "a"]),
        ("subtract", ["b__1", "a__0"]),
        ("subtract", ["INPUT__0", "INPUT__1"]),
        ("subtract", ["left", "right"]),
        ("keyed", ["a", "b"]),
        ("suppress", ["boxes", "scores"]),
    ],
)
def test_torch_inputs_that_reach_the_right_arguments(tmp_path, name, inputs):
    assert inspect(with_torch(tmp_path, name, *inputs)) == []


@pytest.mark.parametrize(
    ("name", "inputs", "release", "rule", "says"),
    [
        ("subtract", ["a__1", "b__0"], "24.10", "input-order", "'a__1' as 'b', 'b__0' as 'a'"),
        ("subtract", ["a__1", "b__2"], "24.10", "input-order", "not the numbers 0 to 1"),
        ("subtract", ["a", "b"], "22.05", "input-order", "Write 'a__0', 'b__1'"),
        ("subtract", ["a"], "24.10", "signature", "forward takes 2"),
        ("subtract", [], "24.10", "signature", "lists no input"),
        ("scaled", ["x", "factor"], "24.10", "signature", "'factor' is no tensor"),
        ("doubled", ["x"], "24.10", "missing-op", "'acme::twice'"),
        ("state_dict", ["x"], "24.10", "damaged-file", "comes from torch.save"),
    ],
)
def test_a_torch_model_that_triton_cannot_call(tmp_path, name, inputs, release, rule, says):
    only(inspect(with_torch(tmp_path, name, *inputs), release), f"model.{rule}", says)


def test_torch_has_no_wide_unsigned_types(tmp_path):
    found = inspect(with_torch(tmp_path, "keyed", "a", datatype="UINT32"))

    only(found, "model.signature", "no TYPE_UINT32")


def test_a_preloaded_library_supplies_a_torch_op(tmp_path):
    library = build_library(tmp_path / "acme.so", 'const char *schema = "twice(Tensor x)";')

    assert inspect(with_torch(tmp_path, "doubled", "x"), preload=(str(library),)) == []


@pytest.mark.parametrize("layout", ["per_variable", "combined_v2", "combined_v3"])
def test_a_whole_paddle_export_has_no_finding(layout):
    assert inspect(FILES / "paddle" / layout, None) == []


def test_paddle_weights_in_the_other_layout(tmp_path):
    single = shutil.copytree(FILES / "paddle/per_variable", tmp_path / "single")
    (single / "__model__").rename(single / "model.pdmodel")
    combined = shutil.copytree(FILES / "paddle/combined_v2", tmp_path / "combined")
    (combined / "model.pdmodel").rename(combined / "__model__")

    only(inspect(single, None), "model.weights", "found is per-variable", "wants it combined")
    only(inspect(combined, None), "model.weights", "found is combined", "wants it per-variable")


def test_paddle_weights_that_are_cut_or_of_another_model(tmp_path):
    folder = shutil.copytree(FILES / "paddle/combined_v2", tmp_path / "m")

    cut(folder / "model.pdiparams", 60)
    only(inspect(folder, None), "model.weights", "is cut off")
    cut(folder / "model.pdiparams", 32)
    only(inspect(folder, None), "model.weights", "ends before the weights '@HUB_demo@fc.w_0'")
    shutil.copy(FILES / "paddle/per_variable/@HUB_demo@fc.w_0", folder / "model.pdiparams")
    only(inspect(folder, None), "model.weights", "does not belong to this program")


def test_tritons_paddle_backend_wants_the_combined_layout(tmp_path):
    def found(layout, config=""):
        files = {"1": FILES / "paddle" / layout}
        return inspect(write_model(tmp_path / layout, f'backend: "paddle" {config}', files), None)

    assert found("combined_v2") == []
    only(found("per_variable"), "model.layout", "wants the combined layout", "Found: per-variable")
    only(found("combined_v2", 'default_model_filename: "CKPT_DIR"'), "model.layout", "placeholder")


def test_caffe2_passes_on_the_last_release_that_has_it(tmp_path):
    tensors = tensor("input", "data", datatype="UINT8") + tensor("output", "scores", "2")
    folder = write_model(tmp_path, f'platform: "caffe2_netdef"\n{tensors}', {"1": FILES / "caffe2"})

    assert inspect(folder, "20.10") == []
    only(inspect(folder, "20.11"), "model.backend", "dropped Caffe2 in 20.11")


@pytest.mark.parametrize(
    ("backend", "file"),
    [("tensorrt", "model.plan"), ("fil", "xgboost.json"), ("pytorch", "model.pt2")],
)
def test_a_format_with_no_reader_is_unread_and_never_sound(tmp_path, backend, file):
    folder = write_model(tmp_path, f'backend: "{backend}"\n{X}', {f"1/{file}": b"ftrt\0\1"})

    only(inspect(folder), "model.unread", severity="warning")
