"""A gate of an ensemble that classifies images, put together without a server."""

import io

import numpy as np
from PIL import Image

from pytest_servecheck.report.answer_log import AnswerLog, LoggedAnswer, request_key
from pytest_servecheck.report.gate_records import Recording, StepTrace
from pytest_servecheck.report.tensor_store import save_calls
from tests.gate.recorded import check
from tests.report.building import gate_report, plain_report

COLOURS = {"red.png": (255, 0, 0), "blue.png": (0, 0, 255)}


def encoded(colour, form="PNG", size=(300, 200)):
    Image.new("RGB", size, colour).save(buffer := io.BytesIO(), form)
    return buffer.getvalue()


def gate_of_a_classifier(folder, **settings):
    """Only blue.png gets another answer, and of that the recordings hold only a hash."""
    for name, colour in COLOURS.items():
        (folder / name).write_bytes(encoded(colour))
    samples = [{"inputs": {"image": str(folder / name)}} for name in COLOURS]
    sides = (
        plain_report(side, _recorded(folder, side, blue))
        for side, blue in (("old", [0.9, 0.1]), ("new", [0.2, 0.8]))
    )
    return gate_report(folder, *sides, models={"pets": {"samples": samples, **settings}})


def _recorded(folder, side, blue):
    requests = [{"image": np.array([encoded(each)], object)} for each in COLOURS.values()]
    answers = [{"y": np.float32(each)} for each in ([0.3, 0.7], blue)]
    log, kept = AnswerLog(folder / side, is_new=True), folder / "recordings"
    for name, inputs, answer in zip(COLOURS, requests, answers, strict=True):
        log.add(LoggedAnswer(request_key(inputs), name, "", [answer]))
    pixels = {"r": {"pixels": ("INT8 [1]", side, [])}}
    recording = Recording(
        declared_inputs={"image": "BYTES [1]"},
        declared_outputs={"y": "FP32 [2]"},
        inputs=save_calls([requests[:1]], kept),
        outputs=save_calls([answers[:1]], kept),
        samples={"red.png": 0},
        traffic=log.save(kept),
        device="cpu",
        labels={"y": ["<b>cat</b>", "dog"]},
        steps=[StepTrace(model="resize", outputs=pixels), StepTrace(model="classify")],
    )
    log.close()
    return check(rule="model.outputs", case="pets", model="pets", recording=recording)
