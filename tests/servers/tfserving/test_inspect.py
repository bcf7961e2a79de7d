"""TensorFlow Serving's layout, its models.config, and what each release has."""

from dataclasses import replace
from pathlib import Path

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.diagnosis.inspection import inspect_path
from pytest_servecheck.diagnosis.setup import read_target
from pytest_servecheck.model_zoo import batch_witness, tokenizer
from pytest_servecheck.model_zoo.single_row import SINGLE_ROW
from pytest_servecheck.model_zoo.tokenizer import TOKENIZER
from pytest_servecheck.model_zoo.versioned import VERSIONED
from pytest_servecheck.protocols.tfserving.service import Port, ServingSignature
from pytest_servecheck.servers.tfserving.signature import read_signature
from pytest_servecheck.servers.tfserving.stored import find_models
from tests.running import write_files
from tests.servers.tfserving.running import TEXT_CLASSIFIER, write_models

WARM_UP = "m/1/assets.extra/tf_serving_warmup_requests"
THREE_REQUESTS = Path(batch_witness.__file__).with_name("warm_up.tfrecord").read_bytes()
TWO_VERSIONS = replace(VERSIONED, native_config={})


def errors(repository, spec="tfserving:2.19.0", settings=""):
    write_files(repository, {"pyproject.toml": f"[tool.servecheck]\n{settings}"})
    findings = inspect_path(repository, read_target(spec, repository))
    return [each.cause for each in findings if each.severity == "error"]


def with_config(repository, fields, start=b"", newline="\n"):
    entry = f'name: "other" base_path: "/modèles/m/" model_platform: "tensorflow" {fields}'
    text = f"# Production\nmodel_config_list {{\n  config {{\n    {entry}\n  }}\n}}\n"
    config = start + text.replace("\n", newline).encode()
    return write_files(write_models(repository, m=TWO_VERSIONS), {"models.config": config})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("fields", "versions"),
    [
        ("", ("10",)),
        ("model_version_policy { all {} } version_labels { key: 'a' value: 2 }", ("2", "10")),
        ("model_version_policy: { latest: { num_versions: 2 } }", ("2", "10")),
        ("model_version_policy { specific { versions: [2] } } model_type: TENSORFLOW", ("2",)),
    ],
)
def test_the_config_picks_the_versions(tmp_path, fields, versions, newline):
    repository = with_config(tmp_path, fields, newline=newline)

    assert errors(repository) == []
    assert find_models(repository)["m"].versions == versions
    assert find_models(repository / "m")["m"].versions == versions


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("model_version_policy { specific { versions: 3 } }", "version 3, which has no folder"),
        ("version_labels { key: 'stable' value: 2 }", "version 2, which is not served"),
        ("model_version_polcy { all {} }", 'no field named "model_version_polcy"'),
    ],
)
def test_a_fault_of_the_config_is_named(tmp_path, fields, said):
    (cause,) = errors(with_config(tmp_path, fields))

    assert said in cause


def test_a_config_with_a_bom_is_refused_as_the_server_refuses_it(tmp_path):
    repository = with_config(tmp_path, "", start=b"\xef\xbb\xbf")

    assert "byte order mark" in errors(repository)[0]
    with pytest.raises(BadInput, match="byte order mark"):
        find_models(repository)


def test_a_config_that_is_one_long_comment_is_not_taken_for_none(tmp_path):
    (cause,) = errors(with_config(tmp_path, "", newline="\r"))

    assert "lists no model" in cause


def test_a_pinned_version_is_read_in_place_of_the_newest(tmp_path):
    repository = with_config(tmp_path, "model_version_policy { specific { versions: 2 } }")
    (repository / "m/2/saved_model.pb").write_bytes(b"")

    assert errors(repository) == ["m/2/saved_model.pb is empty."]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (THREE_REQUESTS * 333, None),
        (THREE_REQUESTS * 334, "more than 1000"),
        (THREE_REQUESTS[:-5], "cut off"),
        (b'{"instances": [[1, 2, 3, 4]]}', "no uncompressed TFRecord"),
    ],
    ids=["999", "1002", "cut", "json"],
)
def test_a_warm_up_that_would_stop_the_load_is_found(tmp_path, content, said):
    causes = errors(write_files(write_models(tmp_path, m=TEXT_CLASSIFIER), {WARM_UP: content}))

    assert [said in cause for cause in causes] == ([True] if said else [])


@pytest.mark.parametrize(
    ("model", "arguments", "count"),
    [
        (SINGLE_ROW, ["--enable_batching"], 1),
        (SINGLE_ROW, ["--enable_batching", "--enable_batching=false"], 0),
        (SINGLE_ROW, ["--enable_batching", "--enable_per_model_batching_parameters"], 0),
        (TEXT_CLASSIFIER, ["--enable_batching=true"], 0),
    ],
)
def test_batching_needs_a_batch_axis(tmp_path, model, arguments, count):
    causes = errors(write_models(tmp_path, m=model), settings=f"arguments = {arguments}")

    assert ["fails when two come at once" in cause for cause in causes] == [True] * count


@pytest.mark.parametrize(
    ("op", "release", "is_missing"),
    [
        (tokenizer.OP, "2.11.0", False),
        ("TFText>RoundRobinTrim", "2.19.1", True),
        ("TFText>RoundRobinTrim", "2.20.0", False),
        ("TFText>RoundRobinTrim", "2.40.0", False),
    ],
)
def test_each_release_has_its_own_text_ops(tmp_path, op, release, is_missing):
    graph = write_models(tmp_path, m=TOKENIZER) / "m/1/saved_model.pb"
    # The names are equally long, so the graph stays well-formed.
    graph.write_bytes(graph.read_bytes().replace(tokenizer.OP.encode(), op.encode()))

    causes = errors(tmp_path, f"tfserving:{release}")

    assert (
        causes == [f"The op {op!r} is not linked into TensorFlow Serving {release}."] * is_missing
    )


@pytest.mark.parametrize(
    ("takes", "gives", "arguments", "max_batch"),
    [
        ((-1, 50), (-1, 1), [], 8),
        ((-1,), (-1, 3), [], 8),
        ((-1, 50), None, [], 8),
        ((-1,), (-1,), [], 0),
        ((-1,), (-1,), ["--enable_batching"], 8),
        ((1, 50), (1, 1), [], 0),
        ((-1, 50), (), [], 0),
    ],
)
def test_axis_0_is_the_batch_where_every_tensor_has_room(takes, gives, arguments, max_batch):
    signature = ServingSignature({"x": Port("FP32", takes)}, {"y": Port("FP32", gives)})

    read = read_signature({"serving_default": signature}, ModelSettings(), arguments)

    assert read.max_batch == max_batch
    assert read.inputs[0].shape == (takes[1:] if max_batch else takes)


def signature_among(*names, **parameters):
    signatures = {name: ServingSignature({name: Port("FP32", (1,))}, {}) for name in names}
    return read_signature(signatures, ModelSettings(parameters=parameters), [])


@pytest.mark.parametrize(
    ("names", "called", "sent"),
    [
        (["predict", "serving_default"], "serving_default", {}),
        (["score"], "score", {"signature_name": "score"}),
        (["classify", "predict"], "predict", {"signature_name": "predict"}),
    ],
)
def test_the_signature_that_clients_must_mean_is_called(names, called, sent):
    signature = signature_among(*names)

    assert (signature.inputs[0].name, signature.parameters) == (called, sent)


def test_a_signature_that_cannot_be_guessed_is_no_fault_of_the_model():
    with pytest.raises(NotRun, match=r"It has \['get', 'reset'\].*signature_name"):
        signature_among("reset", "get")


def test_a_signature_that_the_settings_name_must_be_there():
    with pytest.raises(CheckFailed, match=r"It has \['predict'\]"):
        signature_among("predict", signature_name="score")


@pytest.mark.parametrize("flags", [[], ["--enable_batching"]])
def test_only_a_batcher_is_spared_a_request_of_no_rows(flags):
    signatures = {"serving_default": ServingSignature({}, {})}

    assert read_signature(signatures, ModelSettings(), flags).hangs_on_no_rows == bool(flags)


PREFER_TFLITE = 'arguments = ["--prefer_tflite_model=true"]'
TFLITE = b"\x1c\0\0\0TFL3" + bytes(40)


@pytest.mark.parametrize(
    ("content", "settings", "said"),
    [
        (TFLITE, PREFER_TFLITE, None),
        (TFLITE, "", "only with --prefer_tflite_model"),
        (b"\x08\x01\x12\x7f" * 9, PREFER_TFLITE, "is no TFLite model"),
        (b"", PREFER_TFLITE, "is empty"),
    ],
    ids=["sound", "no-flag", "other-format", "empty"],
)
def test_a_tflite_model_needs_its_flag_and_no_new_export(tmp_path, content, settings, said):
    causes = errors(write_files(tmp_path, {"m/1/model.tflite": content}), settings=settings)

    assert [said in cause for cause in causes] == ([True] if said else [])


def test_only_the_file_that_the_flag_picks_is_read(tmp_path):
    write_files(tmp_path, {"m/1/model.tflite": TFLITE, "m/1/saved_model.pb": b""})

    assert errors(tmp_path, settings=PREFER_TFLITE) == []
    assert errors(tmp_path) == ["m/1/saved_model.pb is empty."]


def test_with_no_target_a_tflite_model_only_gets_a_warning(tmp_path):
    (finding,) = inspect_path(write_files(tmp_path, {"m/1/model.tflite": TFLITE}))

    assert (finding.severity, "--prefer_tflite_model" in finding.fix) == ("warning", True)
