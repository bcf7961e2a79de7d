from dataclasses import replace

from tests.faults import Fault, edit_source, on
from tests.faults.common import accept, edit_reply, pad_with_first_element, refuse


@on("load")
def refuse_without_a_reason(call):
    answer = call.forward()
    return answer if answer.ok else call.refuse(answer.status, "")


@on("load", "infer")
def stop_serving_after_a_refusal(call):
    if call.kind == "infer" and call.memory.get("refused"):
        return call.refuse(503)
    answer = call.forward()
    call.memory["refused"] = call.memory.get("refused") or not answer.ok
    return answer


@on("load")
def remember_a_refusal(call):
    return (
        call.refuse(400) if call.memory.setdefault(call.model, call) is not call else call.forward()
    )


def ignore_further_config(model):
    return replace(model, native_config={})


def stop_reading_at_a_carriage_return(model):
    return replace(
        model, overrides={"config.pbtxt": model.overrides["config.pbtxt"].split(b"\r")[0]}
    )


def _still_loading(index):
    for entry in index:
        entry["state"] = "LOADING"


FAULTS = [
    Fault("loading.ready-then-answers:http-json", "not ready", refuse("model-ready", 400)),
    Fault("loading.ready-then-answers:grpc-typed", "gRPC INTERNAL", refuse("infer", 500)),
    Fault(
        "loading.ready-then-answers:http-binary", "wrong index", edit_reply("index", _still_loading)
    ),
    Fault(
        "loading.ready-then-answers:grpc-raw", "wrong values", model=edit_source("a - b", "b - a")
    ),
    Fault("loading.unload", "ready", accept("model-ready")),
    Fault("loading.broken-refused:raises", "accepted", accept("load")),
    Fault("loading.broken-refused:no-version", "no reason", refuse_without_a_reason),
    Fault("loading.broken-refused:bad-config", "ready", accept("model-ready")),
    Fault("loading.broken-harms-no-other", "HTTP 503", stop_serving_after_a_refusal),
    Fault("loading.removed-backend-refused", "accepted", accept("load")),
    Fault("loading.mended-model-loads", "load refused", remember_a_refusal),
    Fault("loading.version-policy:specific", "wrong versions", model=ignore_further_config),
    Fault("loading.model-file-name", "HTTP 500", model=ignore_further_config),
    Fault("loading.config-line-ends", "HTTP 400", model=stop_reading_at_a_carriage_return),
    Fault(
        "loading.auto-complete:python", "wrong tensors", model=edit_source("[-1, 2]", "[-1, -1]")
    ),
    Fault("loading.failed-warm-up", "accepted", model=ignore_further_config),
    Fault("loading.warm-up", "wrong shape", model=ignore_further_config),
    Fault("loading.format-answers:onnx-bilstm", "wrong values", pad_with_first_element()),
    Fault("loading.broken-format-refused:onnx", "accepted", accept("load")),
]
CANNOT_TRIP = {"loading.tensorrt-plan": "It needs a GPU."}
