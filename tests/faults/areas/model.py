"""Faults of the server, under sound models. `tests/user_models` has the faults of models."""

import time

import numpy as np

from tests.faults import Fault, on
from tests.faults.common import change_outputs, refuse, swap_callers
from tests.user_models.writing import config, model, write_project

OPTIONS = ["--servecheck-models=models", "--servecheck-stress=0.2"]
CANNOT_TRIP = {
    "model.leak": "A proxy holds none of the server's memory. tests/stress has a model that leaks.",
    "model.speed": "It needs a gate. tests/stress has one with a slower model.",
}
_HTTP_LIMIT = 2**16
_SETTINGS = """
[tool.servecheck.models.expected]
outputs.y.range = [0, 2]

[tool.servecheck.models.reference]
reference = "truth.py:double"

[tool.servecheck.models.largest-request]
inputs.x.max-shape = [8192]

[tool.servecheck.models.limits]
stress.max-p50 = "50ms"
"""


def _when(condition, fault):
    return on("infer")(lambda call: fault(call) if condition(call) else call.forward())


@on("infer")
def drift(call):
    call.memory["count"] = count = call.memory.get("count", 0) + 1
    return change_outputs(lambda array: array + np.float32(count / 1000))(call)


@on("infer")
def tire(call):
    call.memory["count"] = count = call.memory.get("count", 0) + 1
    return call.refuse(500) if count > 10 else call.forward()


@on("infer")
def remember_the_longest(call):
    before, call.memory["size"] = call.memory.get("size", 0), call.inputs["x"].size
    return _doubled(call) if before > call.inputs["x"].size else call.forward()


@on("infer")
def count_the_padding(call):
    masked = call.inputs["x"] * (1 - call.inputs["attention_mask"])
    return change_outputs(lambda array: array + np.float32(masked.sum()))(call)


@on("infer")
def dawdle(call):
    time.sleep(0.06)
    return call.forward()


def _as_repr(array):
    return np.array([[repr(array.item()).encode()]], object)


def _is_too_long(call):
    return call.protocol == "http" and len(call.body) > _HTTP_LIMIT


def _asks_for_outputs(call):
    return call.protocol == "http" and bool(call.message.get("outputs"))


@on("model-ready")
def not_ready_in_company(call):
    """Only the joint start asks whether this model is ready."""
    return call.refuse(400) if call.model == "together" else call.forward()


# What 25.06 answers above --http-max-input-size.
_OVER_THE_LIMIT = refuse(
    "infer",
    400,
    f"input 'x' has a byte_size that exceeds the maximum allowed value of {_HTTP_LIMIT}",
)
_NOT_CONTIGUOUS = refuse("infer", 500, "DLPack tensor is not contiguous.")
_doubled = change_outputs(lambda array: 2 * array)

FAULTS = [
    Fault("model.files:files", "model.config-syntax", says="files/config.pbtxt"),
    Fault("model.loads:loads", "load refused", refuse("load", 400)),
    Fault("model.answers:answers", "HTTP 500", refuse("infer", 500), says="is READY"),
    Fault(
        "model.as-declared:as-declared",
        "wrong shape",
        change_outputs(lambda array: array[..., np.newaxis]),
    ),
    Fault("model.no-nan:no-nan", "NaN", change_outputs(lambda array: array * np.float32("nan"))),
    Fault("model.repeatable:repeatable", "wrong values", drift),
    Fault("model.expected:expected", "out of range", change_outputs(lambda array: -array)),
    Fault("model.carry-over:carry-over", "wrong values", remember_the_longest, says="a longer one"),
    Fault("model.reference:reference", "wrong values", _doubled, says="scaled by 2"),
    Fault("model.outputs:outputs", "HTTP 500", tire),
    Fault("model.batch-axis:batch-axis", "wrong shape", change_outputs(lambda array: array[:2])),
    Fault("model.batch-rows:batch-rows", "wrong values", change_outputs(np.flipud)),
    Fault(
        "model.hidden-batch:hidden-batch",
        "gRPC INTERNAL",
        _when(lambda call: len(call.inputs["x"]) > 1, refuse("infer", 500, "cannot reshape")),
        says="One row is answered",
    ),
    Fault("model.concurrent:concurrent", "wrong values", swap_callers()),
    Fault("model.stress:stress", "wrong values", swap_callers(), says="the one given alone"),
    Fault("model.limits:limits", "past a limit", dawdle, says="past 50 ms"),
    Fault(
        "model.transports:transports",
        "wrong values",
        _when(lambda call: call.protocol == "grpc", _doubled),
        says="grpc-raw and binary HTTP disagree",
    ),
    Fault("model.each-output:each-output", "wrong values", _when(_asks_for_outputs, _doubled)),
    Fault(
        "model.largest-request:largest-request",
        "HTTP 400",
        _when(_is_too_long, _OVER_THE_LIMIT),
        says="--http-max-input-size",
    ),
    Fault(
        "model.edge-inputs:edge-inputs",
        "server fault",
        _when(lambda call: not call.inputs["x"].size, _NOT_CONTIGUOUS),
        says="axis 1 has size 0",
    ),
    Fault("model.content:content", "wrong content", change_outputs(_as_repr), says="b'...'"),
    Fault(
        "model.padding:padding", "wrong values", count_the_padding, says="attention_mask is ignored"
    ),
    Fault(
        "model.varied-inputs:varied-inputs",
        "HTTP 500",
        _when(lambda call: not call.inputs["x"].item().isascii(), refuse("infer", 500)),
        says="accents in x",
    ),
    Fault("model.together", "load refused", not_ready_in_company, says="work alone: 'together'"),
]


def prepare(folder):
    """A model for each rule, since a failure keeps a model's later checks from running."""
    signature = {"inputs": ("x FP32 [-1]",), "outputs": ("y FP32 [-1]",)}
    names = [fault.rule.removeprefix("model.") for fault in FAULTS]
    models = {name: model(**signature) for name in names}
    models["files"]["config.pbtxt"] = config(**signature) + "}"
    models["hidden-batch"] = model(batch=0, inputs=("x FP32 [-1,4]",), outputs=("y FP32 [-1,4]",))
    models["content"] = models["varied-inputs"] = model(
        'return {"y": x}', inputs=("x STRING [1]",), outputs=("y STRING [1]",)
    )
    models["padding"] = model(
        'return {"y": (x * more["attention_mask"]).sum(1, keepdims=True).astype("f")}',
        inputs=("x INT64 [-1]", "attention_mask INT64 [-1]"),
        outputs=("y FP32 [1]",),
    )
    truth = 'def double(inputs):\n    return {"y": 2 * inputs["x"]}\n'
    write_project(folder, models, _SETTINGS, {"truth.py": truth})
