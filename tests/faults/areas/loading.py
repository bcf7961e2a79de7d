from tests.faults import Fault, edit_source, on
from tests.faults.common import accept, edit_reply, refuse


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
]
