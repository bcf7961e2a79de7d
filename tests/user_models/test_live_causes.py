"""A model that fails to load or to answer gets its true cause, also where no message says it."""

import json

import numpy as np
import pytest

from pytest_servecheck.diagnosis.misplaced import misplaced
from pytest_servecheck.diagnosis.phases import stop_behind
from pytest_servecheck.diagnosis.refused_fields import refused_fields
from pytest_servecheck.diagnosis.subject import Setup
from pytest_servecheck.diagnosis.unready import why_unready
from pytest_servecheck.user_models.bad_responses import undecodable
from pytest_servecheck.user_models.causes import SAMPLE_ADVICE
from pytest_servecheck.user_models.further_causes import sharpened
from tests.running import write_files
from tests.servers.packaged.repositories import KSERVE, MLSERVER
from tests.user_models.writing import (
    assert_fails_once,
    calling,
    check_models,
    model,
    write_project,
)

RULES = [f"--servecheck-rule=model.{each}" for each in ("loads", "answers", "transports")]
KSERVE_MODEL = """\
import os
from kserve import InferOutput, InferResponse, Model

class Own(Model):
    def load(self):
        {load}
    async def get_input_types(self):
        return [{{"name": "x", "datatype": "FP32", "shape": [-1, 4]}}]
    def predict(self, payload, headers=None):
        x = payload.inputs[0].as_numpy()
        return {answer}
"""
RUNTIME = """\
import numpy as np
from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput

class Own(MLModel):
    async def predict(self, payload):
        output = ResponseOutput(name="y", datatype="FP32", shape=[1], data=[np.float32(1)])
        return InferenceResponse(model_name=self.name, outputs=[output])
"""


def kserve(answer="x", load="self.ready = True"):
    return {"model.py": KSERVE_MODEL.format(answer=answer, load=load)}


def traceback(error, *functions):
    frames = "".join(f'  File "/lib/server.py", line 1, in {each}\n    f()\n' for each in functions)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def assert_named(folder, faults, *arguments):
    run = check_models(folder, *RULES, *arguments)
    for name, (rule, says) in faults.items():
        assert SAMPLE_ADVICE not in assert_fails_once(run, name, rule, says)["message"]


@pytest.mark.slow
def test_faults_on_triton(tmp_path):
    models = {
        "helped": {**model(at_load="import own_helper"), "lib/own_helper.py": ""},
        "wide": model(inputs=("x FP64 [4]",), outputs=("y FP64 [4]",)),
        "caller": calling('"wide"'),
    }
    write_project(tmp_path, models)

    faults = {"helped": ("loads", "lib/own_helper.py"), "caller": ("answers", "calls the model")}
    assert_named(tmp_path, faults)


@pytest.mark.slow
def test_faults_on_kserve(tmp_path):
    output = "InferOutput('y', list(x.shape), 'INT64', x.ravel().tolist())"
    models = {
        "plain": kserve("{'predictions': x.tolist()}"),
        "floats": kserve(f"InferResponse('1', self.name, [{output}])"),
    }
    write_files(tmp_path, {f"models/{name}/model.py": e["model.py"] for name, e in models.items()})

    faults = {"plain": ("answers", "returns a dict"), "floats": ("transports", "holds floats")}
    assert_named(tmp_path, faults, f"--servecheck-target={KSERVE}")


@pytest.mark.slow
def test_a_fault_on_mlserver(tmp_path):
    inputs = [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}]
    settings = json.dumps({"name": "m", "implementation": "runtime.Own", "inputs": inputs})
    files = {"models/m/model-settings.json": settings, "models/m/runtime.py": RUNTIME}
    write_files(tmp_path, files)

    assert_named(tmp_path, {"m": ("answers", "numpy.float32")}, f"--servecheck-target={MLSERVER}")


@pytest.mark.parametrize(
    ("functions", "phase"),
    [
        (("ModelInfer", "to_types"), "decoding"),
        (("predict", "encode_response"), "model"),
        (("ModelInfer", "from_types"), "encoding"),
    ],
)
def test_the_phase_of_an_error(functions, phase):
    log = traceback("TypeError: wrong", *functions) + traceback("KeyError: 'other'", "predict")

    assert stop_behind("wrong", log) == (phase, "TypeError", "wrong")
    assert stop_behind("a reply of another request", log) is None


def test_a_traceback_that_the_reply_cuts_off_is_read_from_the_log():
    log = traceback("TypeError: wrong", "app", "serialize_response")

    assert stop_behind(log[:-12], log) == ("encoding", "TypeError", "wrong")


def test_an_output_of_one_row_for_a_batch():
    said = "pack expected 4 items for packing (got 2)"
    log = traceback(f"struct.error: {said}", "from_types", "pack")

    (found,) = sharpened([], said, log, None, {"x": np.ones((2, 4))}, Setup("mlserver"))

    assert "first axis is not the batch" in found.cause


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("'data' is missing, or is no list", "one bare value"),
        ("0.5 is no INT64", "holds floats"),
        ("300 is no UINT8", "declared datatype cannot"),
        ("{'a': 1} is no BYTES", "neither text nor bytes"),
        ("4 values do not fill the shape [1, 2]", "its data has 4"),
        ("binary data is left over after the last output", "Likely"),
    ],
)
def test_a_malformed_reply(fault, says):
    assert says in undecodable(fault).cause


def test_the_field_that_pydantic_refuses():
    said = (
        "1 validation error for InferenceResponse\nid\n  Input should be a valid string "
        "[type=string_type, input_value=None, input_type=NoneType]"
    )

    assert "id is None" in refused_fields(said).cause


def test_a_package_that_shares_a_models_name_is_not_misplaced(tmp_path):
    write_files(tmp_path, {"m/1/model.py": "", "spacy/1/model.py": "", "tools.py": ""})

    assert misplaced("No module named 'spacy'", tmp_path / "m") is None
    assert "your own tools.py" in misplaced("No module named 'tools'", tmp_path / "m").cause


def test_a_load_that_passes_over_a_missing_file(tmp_path):
    load = "if os.path.exists('w.json'): self.ready = True"
    write_files(tmp_path / "m", {**kserve(load=load), "data/w.json": "[]"})

    assert "lies at m/data/w.json" in why_unready(tmp_path / "m").cause


@pytest.mark.slow
def test_a_slow_answer_is_not_put_down_to_the_guesses_that_were_refused_before_it(tmp_path):
    answer = """\
import base64, time
try:
    is_sound = base64.b64decode(x.item(0).decode()).startswith(b"RIFF")
except ValueError as error:
    print(error, flush=True)
    raise
assert is_sound
time.sleep(60)"""
    slow = model(answer, inputs=["x STRING [1]"], batch=0)
    write_project(tmp_path, {"m": slow}, "[tool.servecheck.models.m]\nrequest-timeout = 4")

    run = check_models(tmp_path, "--servecheck-rule=model.answers")

    failure = assert_fails_once(run, "m", "answers", "request-timeout")
    assert "b64encode" not in failure["message"]
