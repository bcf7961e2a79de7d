"""Inputs and answers as a person would look at them."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.report.page.document import report_page
from pytest_servecheck.report.request_records import ShownTensor
from pytest_servecheck.servers.triton.signature import read_signature
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.labels import read_labels
from pytest_servecheck.user_models.measures import meaning_of
from pytest_servecheck.user_models.thumbnails import thumbnail
from tests.gate.recorded import answers, judge
from tests.report.pictures import encoded, gate_of_a_classifier
from tests.running import write_files

BLUE = (0, 0, 255)
PIXELS = np.broadcast_to(np.uint8(BLUE), (1, 40, 60, 3))


def as_element(content):
    return np.array([[content]], object)


def assert_is_small_and_blue(jpeg):
    image = Image.open(io.BytesIO(base64.b64decode(jpeg)), formats=["JPEG"])
    assert max(image.size) <= 128
    assert image.width > image.height
    assert image.getpixel((5, 5)) == pytest.approx(BLUE, abs=8)


@pytest.mark.parametrize(
    "array",
    [
        *(as_element(encoded(BLUE, form)) for form in ("JPEG", "PNG", "GIF", "BMP")),
        as_element(base64.b64encode(encoded(BLUE))),
        as_element(b"data:image/jpeg;base64," + base64.b64encode(encoded(BLUE, "JPEG"))),
        np.frombuffer(encoded(BLUE), np.uint8)[np.newaxis],
        PIXELS,
        np.moveaxis(PIXELS, -1, 1) / np.float32(255),
        np.moveaxis(PIXELS, -1, 1) / np.float32(60) - 2,
    ],
)
def test_an_image_in_any_usual_form_becomes_a_thumbnail(array):
    assert_is_small_and_blue(thumbnail("x", array))


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("image", as_element(b'<svg xmlns="http://www.w3.org/2000/svg"><script/></svg>')),
        ("image", as_element(encoded(BLUE)[:60])),
        ("image", as_element(b"/9j/ is how a JPEG opens")),
        ("image", np.zeros((0, 1), object)),
        ("x", np.ones((1, 128, 768))),
        ("hidden_states", np.ones((3, 128, 768))),
        ("points", np.ones((1, 1000, 3))),
    ],
)
def test_nothing_else_does(name, array):
    assert thumbnail(name, array) == ""


def test_a_stored_report_cannot_bring_other_content_as_a_thumbnail():
    with pytest.raises(ValidationError):
        ShownTensor(part="old", name="y", text="", jpeg='x" onerror="')


def test_a_gate_reads_the_worst_sample_again_and_names_its_classes(tmp_path):
    [worst] = gate_of_a_classifier(tmp_path).results[-1].by_request.worst

    assert_is_small_and_blue(worst.tensors[0].jpeg)
    assert worst.old == "y = <b>cat</b> (0.9), dog (0.1)"
    assert worst.new == "y = dog (0.8), <b>cat</b> (0.2)"


def test_a_private_model_shows_neither(tmp_path):
    report = gate_of_a_classifier(tmp_path, private=True)

    [worst] = report.results[-1].by_request.worst
    assert (worst.origin, worst.tensors, worst.old) == ("blue.png", [], "")
    assert "<img" not in report_page(report)


def test_an_ensemble_has_the_labels_of_its_step_and_none_from_outside(tmp_path):
    def output(name, file=""):
        return {"name": name, "data_type": "TYPE_FP32", "label_filename": file}

    write_files(tmp_path, {"net/labels": "\ufeffcat\r\ndog\r\n", "other": "no label"})
    step = {"name": "net", "output": [output("a", "labels"), output("b", "../other")]}
    steps = {"step": [{"model_name": "net", "output_map": {"a": "y", "b": "z"}}]}
    config = {"name": "all", "output": [output("y"), output("z")], "ensemble_scheduling": steps}

    signature = read_signature(config, lambda _: step)

    group = [UserModel("net", tmp_path / "net", ModelSettings())]
    assert read_labels(signature, group) == {"y": ["cat", "dog"]}


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        *((name, "embedding") for name in ("class_embedding", "text_emb", "pooler_output")),
        *((name, "scores") for name in ("encoder_logits", "ensemble_scores")),
        ("ensemble_out", "numbers"),
    ],
)
def test_what_a_name_suggests(name, meaning):
    assert meaning_of(name, np.float32([[1, -2, 3]]), ModelSettings()) == meaning


@pytest.mark.parametrize(
    ("old", "has_classes"),
    [([0.1, 0.2, 0.7], True), ([0.5, -2, 3], False), (range(-50, 50), False)],
)
def test_only_scores_have_a_top_class(tmp_path, old, has_classes):
    sides = (answers(tmp_path, np.float32([each])) for each in (old, old[::-1]))

    _, result = judge(tmp_path, *sides)

    assert ("top class" in result.message) == has_classes
    assert result.drift[0].top_class_changed is (True if has_classes else None)
