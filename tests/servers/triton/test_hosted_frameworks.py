"""The ways of the torch, TensorFlow and Paddle backends, behind real Triton."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.model_zoo.paddle_linear import PADDLE_LINEAR
from pytest_servecheck.protocols.messages import Request
from pytest_servecheck.servers.triton.frameworks import FRAMEWORKS
from tests.launchers.booting import booted

pytestmark = pytest.mark.frameworks

FILES = Path(__file__).parents[2] / "artifacts/files"
ONES = np.ones((1, 4), np.float32)
DENSE = Model(
    "dense",
    "",
    (TensorSpec("x", "FP32", (4,)),),
    (TensorSpec("y", "FP32", (2,)),),
    {"model.savedmodel": FILES / "tensorflow/dense"},
    "tensorflow",
    max_batch=4,
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosted")
    with booted(folder, "triton+local:2.51", frameworks=tuple(FRAMEWORKS)) as one:
        yield one


@pytest.mark.parametrize(
    ("file", "names", "difference"),
    [
        # Each file computes a - b, and the config's inputs are sent 10 and 3, in that order.
        ("subtract.pt", ("b", "a"), -7),
        ("subtract.pt", ("a__1", "b__0"), -7),
        ("subtract.pt", ("b", "other"), 7),
        ("keyed.pt", ("b", "a"), -7),
    ],
    ids=["arguments", "indexes", "order", "dictionary"],
)
def test_torchscript_inputs_find_their_place(server, file, names, difference):
    inputs = tuple(TensorSpec(name, "INT32", (1,)) for name in names)
    outputs = (TensorSpec("y", "INT32", (1,)),)
    model = Model("torch", "", inputs, outputs, {"model.pt": FILES / "torch" / file}, "torch")

    reply = server.infer(server.load(model), dict(zip(names, np.int32([[10], [3]]), strict=True)))

    assert reply["y"].tolist() == [difference]


def test_a_torchscript_output_of_another_datatype_is_an_error(server):
    inputs = tuple(TensorSpec(name, "INT32", (1,)) for name in "ab")
    files = {"model.pt": FILES / "torch/subtract.pt"}
    model = server.load(
        Model("floats", "", inputs, (TensorSpec("y", "FP32", (1,)),), files, "torch")
    )

    reply = server.client().send(Request.of(model, dict.fromkeys("ab", np.int32([1]))))

    assert "'y' as TYPE_FP32, and the model returned TYPE_INT32" in reply.status.message


def test_a_parameter_chooses_the_signature(server):
    labels = (TensorSpec("y", "INT32", (4,)),)
    model = replace(DENSE, name="label", outputs=labels, parameters={"TF_SIGNATURE_DEF": "label"})

    reply = server.infer(server.load(model), {"x": np.float32([[0, 1, 0, 2]])})

    # Its table is filled by the model's initializer, which the load has to run.
    assert reply["y"].tolist() == [[7, -1, 7, -1]]


@pytest.mark.parametrize(
    ("parameters", "says"),
    [
        ({"TF_SIGNATURE_DEF": "predict"}, "no signature 'predict'. It has: label, serving_default"),
        ({"TF_GRAPH_TAG": "train"}, "tags: { train }"),
    ],
)
def test_an_unknown_signature_or_tag_is_refused(server, parameters, says):
    assert says in server.try_load(replace(DENSE, name="unknown", parameters=parameters)).message


def test_untracked_weights_fail_at_the_first_request(server):
    files = {"model.savedmodel": FILES / "tensorflow/untracked"}
    model = server.load(replace(DENSE, name="untracked", files=files))

    reply = server.client().send(Request.of(model, {"x": ONES}))

    assert "Could not find variable" in reply.status.message


def test_a_graphdef_is_served_by_its_nodes_names(server):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def node(name, op, attribute, *sources):
        is_float = field(5, field(1, attribute) + field(2, b"\x30\x01"))
        inputs = b"".join(field(3, source) for source in sources)
        return field(1, field(1, name) + field(2, op) + inputs + is_float)

    graph = node(b"x", b"Placeholder", b"dtype") + node(b"y", b"Neg", b"T", b"x")
    config = b"""platform: "tensorflow_graphdef"
    input { name: "x" data_type: TYPE_FP32 dims: [2] }
    output { name: "y" data_type: TYPE_FP32 dims: [2] }"""
    files = {"model.graphdef": graph}
    model = server.load(
        replace(DENSE, name="graph", files=files, overrides={"config.pbtxt": config})
    )

    assert server.infer(model, {"x": np.float32([1, -2])})["y"].tolist() == [-1, 2]


def test_tensorflow_completes_a_partial_config(tmp_path):
    options = {"frameworks": tuple(FRAMEWORKS), "release_defaults": True}
    with booted(tmp_path, "triton+local:2.51", **options) as server:
        model = server.load(replace(DENSE, outputs=(), max_batch=0))

        config = server.config(model)

        assert server.infer(model, {"x": ONES})["y"].tolist() == [[12, 16]]
    assert (config["max_batch_size"], "dynamic_batching" in config) == (4, True)


def test_a_paddle_3_program_is_served(server):
    folder = FILES / "paddle/combined_v3"
    files = {file.name: file for file in folder.iterdir()}
    outputs = (TensorSpec("fetch_name_0", "FP32", (2,)),)
    model = server.load(replace(PADDLE_LINEAR, files=files, outputs=outputs))

    assert server.infer(model, {"x": ONES})["fetch_name_0"].tolist() == [[13, 17]]
