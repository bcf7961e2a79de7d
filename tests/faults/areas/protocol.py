import json

from tests.faults import Fault, edit_source, on
from tests.faults.common import (
    accept,
    blame_the_server,
    change_outputs,
    drop_output,
    edit_reply,
    hang,
    refuse,
    reuse_stale_buffer,
)


def with_fields(kind, **fields):
    def edit(message):
        for name, value in fields.items():
            if isinstance(message, dict):
                message[name] = value
            else:
                setattr(message, name, value)

    return edit_reply(kind, edit)


def hide_the_batch_axis(metadata):
    del metadata.inputs[0].shape[0]


def swap_raw_entries(reply):
    reply.raw_output_contents.reverse()


def add_typed_contents(reply):
    reply.outputs[0].contents.int_contents.append(1)


def read_the_id_as_a_number(reply):
    if "id" in reply:
        reply["id"] = str(int(reply["id"]))


@on("infer")
def ignore_the_version(call):
    call.message.model_version = ""
    return call.forward()


@on("infer")
def match_inputs_by_position(call):
    call.inputs = dict(zip(sorted(call.inputs), call.inputs.values(), strict=True))
    return call.forward()


@on("infer")
def read_column_major(call):
    call.inputs = {name: x.reshape(x.shape[::-1]).T for name, x in call.inputs.items()}
    return call.forward()


@on("infer")
def ignore_parameters(call):
    del call.message["parameters"]
    return call.forward()


@on("infer")
def answer_errors_in_plain_text(call):
    answer = call.forward()
    answer.body = json.loads(answer.body)["error"].encode()
    return answer


@on("infer")
def read_other_types_as_zero(call):
    data = call.message["inputs"][0]["data"]
    data[:] = [item if type(item) is int else 0 for item in data]
    return call.forward()


@on("infer")
def break_after_a_refusal(call):
    answer = call.refuse(500) if call.memory else call.forward()
    if not answer.ok:
        call.memory["broken"] = True
    return answer


@on("infer")
def hang_instead_of_refusing(call):
    answer = call.forward()
    return answer if answer.ok else call.hang()


_HEALTH_AND_METADATA = [
    Fault("protocol.server-live:http", "not live", refuse("live", 503)),
    Fault("protocol.server-live:grpc", "not live", with_fields("live", live=False)),
    Fault("protocol.server-ready:http", "hang", hang("ready"), deadline_s=0.2),
    Fault("protocol.server-ready:grpc", "not ready", with_fields("ready", ready=False)),
    Fault("protocol.model-ready:http", "not ready", refuse("model-ready", 400)),
    Fault("protocol.model-ready:grpc", "hang", hang("model-ready"), deadline_s=0.2),
    Fault("protocol.unknown-model-not-ready:http", "ready", accept("model-ready")),
    Fault("protocol.unknown-model-not-ready:grpc", "ready", accept("model-ready")),
    Fault("protocol.version-ready:grpc", "ready", accept("model-ready")),
    Fault(
        "protocol.server-metadata:http",
        "wrong metadata",
        with_fields("server-metadata", extensions="statistics"),
    ),
    Fault(
        "protocol.server-metadata:grpc", "wrong metadata", with_fields("server-metadata", name="")
    ),
    Fault(
        "protocol.model-metadata:http",
        "wrong metadata",
        with_fields("model-metadata", versions=[1]),
    ),
    Fault(
        "protocol.model-metadata:grpc", "wrong metadata", with_fields("model-metadata", name="b")
    ),
    Fault(
        "protocol.tensor-metadata:grpc",
        "wrong metadata",
        edit_reply("model-metadata", hide_the_batch_axis),
    ),
]

_INFERENCE = [
    Fault(
        "protocol.default-version:grpc-raw", "wrong values", with_fields("infer", model_version="2")
    ),
    Fault(
        "protocol.default-version:http-json",
        "wrong version",
        with_fields("infer", model_version="1"),
    ),
    Fault("protocol.named-version:grpc-raw", "wrong values", ignore_the_version),
    Fault(
        "protocol.shape-includes-batch:http-json",
        "wrong shape",
        change_outputs(lambda array: array.squeeze()),
    ),
    Fault("protocol.shape-includes-batch:grpc-raw", "wrong values", reuse_stale_buffer()),
    Fault(
        "protocol.reply-fields:http-json", "wrong model name", with_fields("infer", model_name="b")
    ),
    Fault(
        "protocol.reply-fields:grpc-raw", "wrong version", with_fields("infer", model_version="-1")
    ),
    Fault(
        "protocol.request-id:digits-http-json",
        "wrong id",
        edit_reply("infer", read_the_id_as_a_number),
    ),
    Fault("protocol.all-outputs:http-binary", "missing output", drop_output("difference")),
    Fault("protocol.named-outputs:one-http-json", "missing output", drop_output("difference")),
    Fault(
        "protocol.named-outputs:reversed-grpc-raw",
        "wrong values",
        edit_reply("infer", swap_raw_entries),
    ),
    Fault("protocol.input-order:grpc-typed", "wrong values", match_inputs_by_position),
    Fault("protocol.input-order:http-json", "wrong values", model=edit_source('"ab"', '"ba"')),
    Fault("protocol.json-row-major:flat-http-json", "wrong values", read_column_major),
    Fault(
        "protocol.datatype-size:INT16",
        "wrong values",
        change_outputs(lambda array: array.byteswap()),
    ),
    Fault("protocol.parameters:boolean-http-json", "HTTP 400", refuse("infer", 400)),
    Fault("protocol.grpc-calls:ModelReady", "gRPC UNIMPLEMENTED", refuse("model-ready", 501)),
    Fault(
        "protocol.grpc-reply-contents:grpc-raw",
        "malformed reply",
        edit_reply("infer", add_typed_contents),
    ),
    Fault("protocol.binary-and-json-mix:http-json", "wrong encoding", ignore_parameters),
]

_MALFORMED = [
    Fault("protocol.unknown-model:version-grpc", "accepted", ignore_the_version),
    Fault("protocol.unknown-model:name-http", "HTTP 500", blame_the_server("model-metadata")),
    Fault("protocol.unknown-route", "accepted", accept("other")),
    Fault("protocol.error-body:inference", "malformed reply", answer_errors_in_plain_text),
    Fault("protocol.error-body:metadata", "accepted", accept("model-metadata")),
    Fault("protocol.wrong-tensors:missing-input-grpc-raw", "accepted", accept("infer")),
    Fault(
        "protocol.wrong-tensors:unknown-output-http-json",
        "next request fails",
        break_after_a_refusal,
    ),
    Fault(
        "protocol.wrong-tensors:other-shape-grpc-raw",
        "hang",
        hang_instead_of_refusing,
        deadline_s=0.5,
    ),
    # These three have a known defect too, which must not excuse another symptom.
    Fault("protocol.invalid-json:cut-off", "accepted", accept("infer")),
    Fault("protocol.missing-field:shape", "accepted", accept("infer")),
    Fault("protocol.malformed-json-data:too-few", "next request fails", break_after_a_refusal),
    Fault("protocol.json-wrong-type:string", "wrong values", read_other_types_as_zero),
    Fault("protocol.string-count:too-many-grpc-typed", "accepted", accept("infer")),
    Fault("protocol.binary-length:too-short", "accepted", accept("infer")),
    Fault("protocol.binary-header-length:negative", "HTTP 500", blame_the_server("infer")),
    Fault("protocol.grpc-raw-length:too-long", "gRPC INTERNAL", blame_the_server("infer")),
    Fault("protocol.grpc-typed-contents:wrong-field-grpc-typed", "accepted", accept("infer")),
    Fault("protocol.grpc-raw-or-typed:both-for-one-input", "accepted", accept("infer")),
    Fault("protocol.grpc-raw-entries", "gRPC INTERNAL", blame_the_server("infer")),
    Fault("protocol.grpc-fp16-raw-only:FP16", "accepted", accept("infer")),
]

FAULTS = [*_HEALTH_AND_METADATA, *_INFERENCE, *_MALFORMED]
