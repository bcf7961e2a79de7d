from dataclasses import replace

import numpy as np

from pytest_servecheck.core.model import Batching
from pytest_servecheck.model_zoo.batch_witness import LONG_DELAY_S, MAX_BATCH
from tests.faults import Fault, edit_source, on
from tests.faults.common import (
    accept,
    blame_the_server,
    change_outputs,
    drop_output,
    edit_reply,
    pad_with_first_element,
    reuse_stale_buffer,
    swap_callers,
)

FIRST_ROWS_FOR_ALL = edit_source("inputs[at]", "np.concatenate(inputs)[: len(inputs[at])]")
FAIL_THE_WHOLE_BATCH = edit_source("return pb_utils.InferenceResponse([], ", "raise ValueError(")


def configured(**changes):
    return lambda model: replace(model, **changes)


def ragged(allowed):
    return lambda model: replace(model, inputs=(replace(model.inputs[0], ragged=allowed),))


@on("infer")
def pad_inputs_with_first_element(call):
    x = call.inputs["x"]
    call.inputs["x"] = np.hstack([x, np.full((len(x), 7 - x.shape[1]), x[0, 0])])
    answer = call.forward()
    answer.outputs["doubled"] = answer.outputs["doubled"][:, : x.shape[1]]
    return answer


@on("stream")
def drop_parameters(call):
    call.requests = list(call.requests)
    for request in call.requests:
        request.parameters.clear()
    return call.forward()


@on("stream")
def end_the_stream_at_an_error(call):
    for answer in call.forward():
        yield answer
        if not answer.ok:
            return


def _count_each_row_as_a_run(statistics):
    for version in statistics["model_stats"]:
        version["execution_count"] = version["inference_count"]


FAULTS = [
    Fault("batching.sizes:1-grpc-raw", "wrong shape", change_outputs(np.squeeze)),
    Fault("batching.sizes:maximum-http-json", "wrong values", pad_with_first_element()),
    Fault("batching.size-order:grpc-raw", "wrong values", reuse_stale_buffer()),
    Fault("batching.zero-rows:http-json", "HTTP 500", blame_the_server("infer")),
    Fault("batching.zero-rows:grpc-raw", "missing output", accept("infer")),
    Fault("batching.over-maximum:http", "accepted", accept("infer")),
    Fault("batching.unequal-rows:grpc", "accepted", accept("infer")),
    Fault("batching.extra-axis:http", "accepted", accept("infer")),
    Fault("batching.missing-axis:grpc", "gRPC INTERNAL", blame_the_server("infer")),
    Fault("batching.own-rows:grpc-raw", "wrong values", model=FIRST_ROWS_FOR_ALL),
    Fault(
        "batching.own-rows:http-json",
        "wrong id",
        edit_reply("infer", lambda reply: reply.update(id="caller-0")),
    ),
    Fault("batching.mixed-transports", "wrong values", pad_with_first_element()),
    Fault(
        "batching.alone-equals-batched:python",
        "wrong values",
        model=edit_source("self.answer(request) for", "self.answer(requests[0]) for"),
    ),
    Fault("batching.requested-outputs:grpc", "missing output", drop_output("total")),
    Fault("batching.ragged-rows:http-binary", "wrong values", pad_inputs_with_first_element),
    Fault("batching.ragged-rows:grpc-raw", "wrong shape", swap_callers()),
    Fault("batching.failed-mate:http", "HTTP 500", model=FAIL_THE_WHOLE_BATCH),
    Fault("batching.failed-mate:grpc", "accepted", accept("infer")),
    Fault("batching.malformed-mate", "wrong requests answered", end_the_stream_at_an_error),
    Fault("batching.merges:equal", "not merged", model=configured(batching=None)),
    Fault("batching.merges:ragged", "not merged", model=ragged(False)),
    Fault("batching.full-goes-at-once", "delayed", model=configured(max_batch=2 * MAX_BATCH)),
    Fault("batching.preferred-size", "delayed", model=configured(batching=Batching(LONG_DELAY_S))),
    Fault("batching.queue-delay", "hang", model=configured(batching=Batching(3600)), deadline_s=1),
    Fault(
        "batching.within-maximum",
        "merged",
        model=configured(
            max_batch=MAX_BATCH + 1, batching=Batching(LONG_DELAY_S, (MAX_BATCH, MAX_BATCH + 1))
        ),
    ),
    Fault("batching.mixed-lengths:http", "merged", model=ragged(True)),
    Fault("batching.priority", "wrong order", drop_parameters),
    Fault("batching.statistics", "wrong count", edit_reply("statistics", _count_each_row_as_a_run)),
]
