"""A fault for each rule of TensorFlow Serving's API, planted in the recorded replies."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    symptom: str
    # A pattern for the start of the requests whose replies it edits.
    request: str
    edit: Callable
    needs_grpc: bool = False
    # A request that the fault leads to, and the recorded one whose reply it gets.
    borrows: tuple[str, str] = ("", "")


def in_json(change):
    """Edit the body of a reply that is no error."""

    def edit(reply):
        if reply["code"] != 200:
            return reply
        return {**reply, "body": json.dumps(change(json.loads(reply["body"])))}

    return edit


def in_text(old, new):
    return lambda reply: {**reply, "body": re.sub(old, new, reply["body"])}


def in_rows(change):
    return in_json(
        lambda body: {"predictions": change(body["predictions"])} if "predictions" in body else body
    )


def in_batch_output(change):
    """Edit what the witness says of its batch: [execution, rows]."""

    def edit(body):
        rows = body.get("predictions") or [body["outputs"]]
        for row in rows:
            batch = row["batch"]
            row["batch"] = change(batch) if "predictions" in body else [*map(change, batch)]
        return body

    return in_json(edit)


def as_grpc(code, kind):
    return lambda reply: {**reply, "code": code, "kind": kind}


_REVERSED = in_rows(lambda rows: rows[::-1])
_FROM_VERSION_2 = in_json(lambda body: {"outputs": [2, 4, 6]})
_ALL_AVAILABLE = in_text("END", "AVAILABLE")
_FIRST_VERSION_ONLY = in_json(
    lambda body: {"model_version_status": body["model_version_status"][:1]}
)
_NO_OP = "Op type not registered '\\w+'"

FAULTS = {
    "protocol.lone-input-unnamed:rows": Fault("wrong values", "POST", _REVERSED),
    "protocol.base64:http-json": Fault(
        "not base64", "POST", in_text(r'\{\s*"b64": "dGV4dA=="\s*\}', '"text"')
    ),
    "protocol.json-non-finite:FP32-http-json": Fault(
        "malformed reply", "POST", in_text("NaN", "null")
    ),
    "protocol.signature-name:http-json": Fault(
        "HTTP 500", "POST", lambda reply: {**reply, "code": 200 if reply["code"] == 200 else 500}
    ),
    "protocol.latest-version:http-json": Fault("wrong values", "POST", _FROM_VERSION_2),
    "protocol.version-status:http": Fault(
        "wrong versions", "GET .*versioned$", _FIRST_VERSION_ONLY
    ),
    "protocol.version-label:http-json": Fault("wrong values", "POST .*canary", _FROM_VERSION_2),
    "protocol.malformed-tensor-proto:too-short-grpc-raw": Fault(
        "gRPC INTERNAL",
        "Predict",
        lambda reply: reply if "type" in reply else as_grpc("gRPC INTERNAL", "server-error")(reply),
        needs_grpc=True,
    ),
    "loading.served-versions:latest-2": Fault(
        "wrong versions", r"GET \S+_10$", _FIRST_VERSION_ONLY
    ),
    "loading.version-folder-names": Fault("wrong values", "POST", _FROM_VERSION_2),
    "loading.new-version": Fault("wrong versions", "GET .*growing$", _ALL_AVAILABLE),
    "loading.warm-up-requests": Fault(
        "not warmed up", "POST", in_batch_output(lambda b: [1, b[1]])
    ),
    "loading.config-reload": Fault("accepted", "HandleReload", as_grpc("gRPC OK", "ok"), True),
    "ops.text-linked-in": Fault("HTTP 404", "POST", in_text(_NO_OP, "Something is missing")),
    "ops.unlinked-op-named": Fault("op not named", "POST", in_text(_NO_OP, "Something is missing")),
    "batching.forms-agree:bilstm-http-rows": Fault("wrong values", "POST", _REVERSED),
    "batching.prediction-per-row:50": Fault("wrong count", "POST", in_rows(lambda rows: rows[:1])),
    "batching.parameters-file": Fault(
        "not merged", "POST .*witness", in_batch_output(lambda b: [b[0], 1])
    ),
    "batching.allowed-sizes:http": Fault(
        "wrong batch size", "POST", in_batch_output(lambda b: [b[0], 3])
    ),
    # Both callers get the answer to the first one's row.
    "batching.fixed-at-one:http": Fault(
        "wrong values",
        "POST .*merged",
        lambda reply: {"code": 200, "body": '{"outputs": [[2, 4, 6, 8]]}'},
        borrows=("single_row_merged/metadata", "single_row_tensorflow/metadata"),
    ),
    "model.row-form:bilstm": Fault("wrong values", "POST", _REVERSED),
    "model.other-signatures:two_signatures": Fault(
        "HTTP 404",
        "POST",
        lambda reply: {"code": 404, "body": """{"error": "Op type not registered 'Gone'"}"""},
    ),
}
