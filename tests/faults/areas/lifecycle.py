import threading

import numpy as np

from pytest_servecheck.model_zoo.batch_witness import MAX_BATCH
from tests.faults import Fault, edit_source, on
from tests.faults.areas.batching import drop_parameters, end_the_stream_at_an_error
from tests.faults.common import accept, drop_output, edit_reply, refuse


@on("load")
def skip_reloads(call):
    if call.memory.get(call.model):
        return call.accept()
    call.memory[call.model] = True
    return call.forward()


@on("load", "infer")
def go_down_for_a_reload(call):
    memory = call.memory
    if call.kind == "load" and memory.get("in use"):
        memory["down"] = threading.Event()
        memory["down"].wait()
    elif call.kind == "infer":
        memory["in use"] = True
        if "down" in memory and not memory["down"].is_set() and call.protocol == "http":
            memory["down"].set()
            return call.refuse(503)
    return call.forward()


@on("load", "model-ready")
def lose_the_model_at_a_refusal(call):
    if call.memory.get("refused"):
        return call.refuse(400)
    answer = call.forward()
    call.memory["refused"] = not answer.ok
    return answer


@on("unload", "infer")
def abort_requests_at_an_unload(call):
    if call.kind == "unload":
        call.memory[call.model] = "unloaded"
        return call.forward()
    answer = call.forward()
    return call.refuse(503) if call.model in call.memory else answer


def edit_parameters(edit):
    @on("infer")
    def fault(call):
        edit(call.message["parameters"])
        return call.forward()

    return fault


def edit_responses(edit):
    return on("stream")(lambda call: edit(list(call.forward())))


def _without_ids(answers):
    for answer in answers:
        answer.message.infer_response.id = ""
    return answers


@on("infer")
def hide_the_reason(call):
    answer = call.forward()
    return answer if answer.ok else call.refuse(500, "the ensemble failed")


@on("infer")
def run_what_timed_out(call):
    if not call.message.get("parameters", {}).pop("timeout", None):
        return call.forward()
    call.inputs["x"] = np.repeat(call.inputs["x"], MAX_BATCH, axis=0)
    call.forward()
    return call.refuse(503)


def _never_loaded(index):
    for entry in index:
        entry["state"] = "UNAVAILABLE"


ID_THROUGH_FLOAT = edit_parameters(lambda p: p.update(sequence_id=int(float(p["sequence_id"]))))
NEVER_ENDS = edit_parameters(lambda parameters: parameters.pop("sequence_end"))
NEVER_RESETS = edit_source("0 if start.any() else self.total", "self.total")
ANSWERS_THE_FIRST = edit_source('Tensor("y", x)', 'Tensor("y", vars(self).setdefault("x", +x))')
LOSE_THE_LAST = edit_responses(lambda answers: answers[:-1])

FAULTS = [
    Fault("lifecycle.reload-takes-effect", "wrong values", skip_reloads),
    Fault("lifecycle.reload-under-traffic", "HTTP 503", go_down_for_a_reload),
    Fault("lifecycle.failed-reload", "not ready", lose_the_model_at_a_refusal),
    Fault("lifecycle.states-agree", "ready", accept("model-ready"), says="While it loads"),
    Fault("lifecycle.states-agree", "not ready", edit_reply("index", _never_loaded), says="index"),
    Fault("lifecycle.ready-means-all", "ready", accept("ready"), says="While a model loads"),
    Fault("lifecycle.unload-drains", "HTTP 503", abort_requests_at_an_unload),
    Fault("lifecycle.ensemble-answers:grpc", "missing output", drop_output("difference")),
    Fault("lifecycle.ensemble-one-output:last-step-http", "missing output", drop_output("total")),
    Fault("lifecycle.ensemble-step-fails:http", "accepted", accept("infer")),
    Fault("lifecycle.ensemble-step-fails:grpc", "no reason", hide_the_reason),
    Fault("lifecycle.sequences-apart:http", "wrong values", ID_THROUGH_FLOAT),
    Fault("lifecycle.sequence-backlog", "wrong values", model=NEVER_RESETS),
    Fault("lifecycle.one-request-sequence:http", "hang", NEVER_ENDS, deadline_s=2),
    Fault("lifecycle.sequence-needs-start:grpc", "accepted", accept("infer")),
    Fault("lifecycle.idle-sequence", "accepted", accept("infer")),
    Fault("lifecycle.iterative-sequence", "wrong count", LOSE_THE_LAST),
    Fault("lifecycle.stream-responses:one", "wrong count", LOSE_THE_LAST),
    Fault("lifecycle.stream-responses:many", "wrong values", edit_responses(reversed)),
    Fault("lifecycle.stream-requests-apart", "wrong count", edit_responses(_without_ids)),
    Fault("lifecycle.stream-error", "wrong count", end_the_stream_at_an_error),
    Fault("lifecycle.stream-final-mark:many", "wrong mark", drop_parameters),
    Fault("lifecycle.decoupled-needs-stream:http", "accepted", accept("infer")),
    Fault("lifecycle.queue-timeout:grpc", "accepted", accept("infer")),
    Fault("lifecycle.queue-timeout:http", "ran anyway", run_what_timed_out),
    Fault("lifecycle.caller-gives-up:http", "wrong values", model=ANSWERS_THE_FIRST),
    # As on the releases that mended the model's readiness, and not yet the server's.
    Fault("lifecycle.dead-worker", "server ready", refuse("model-ready", 400)),
    Fault("lifecycle.dead-worker", "HTTP 500", skip_reloads),
]
