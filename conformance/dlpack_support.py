"""What the DLPack checks share: their sources, and how a hand-over is judged."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_servecheck.core.compare import EXACT, assert_tensors_equal
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.dlpack_roundtrip import (
    DATATYPES,
    REFUSED,
    dlpack_roundtrip,
    order_for,
)
from pytest_servecheck.model_zoo.dlpack_roundtrip.views import View, dense
from pytest_servecheck.protocols.messages import Reply, Request

BACKEND_DOCS = "triton-inference-server/python_backend:README.md#interoperability-and-gpu-support"
HEADER = "dmlc/dlpack:include/dlpack/dlpack.h"
PYTHON_SPEC = "dmlc/dlpack:docs/source/python_spec.rst"
ISSUES = "https://github.com/triton-inference-server/server/issues"
DLPACK = ("dlpack",)
# A tensor is handed over as a capsule, or as an object with `__dlpack__`.
WAYS = ("capsule", "protocol")

_READ_AS_DENSE = "The values received are just those that follow the first one in memory."


def shape_name(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def datatypes_of(server: Server) -> tuple[str, ...]:
    """A server from before BF16 would refuse a whole config that names it."""
    try:
        server.require("bfloat16")
    except Unsupported:
        return tuple(name for name in DATATYPES if name != "BF16")
    return DATATYPES


def require_support(server: Server, datatype: str, way: str) -> None:
    if datatype == "BF16":
        server.require("bfloat16")
    if way == "protocol":
        server.require("dlpack-protocol")


def refusal_in(reply: Reply) -> str | None:
    """What the server's DLPack call raised. No other error counts as a refusal."""
    __tracebackhide__ = True
    if reply.status.ok:
        return None
    _, marked, reason = reply.status.message.partition(REFUSED)
    if not marked:
        observed = f"The request got {reply.status.code}, and not from a DLPack call that raised."
        raise CheckFailed("request failed", observed, evidence=str(reply.status))
    if not reason.strip():
        raise CheckFailed("no reason", "The refusal gives no reason.", evidence=str(reply.status))
    return reason.strip()


def assert_imported(
    server: Server, view: View, way: str = "capsule", model: Model | None = None, **changes: Any
) -> None:
    """The server takes `view` with the right values. It may refuse one that is not dense."""
    __tracebackhide__ = True
    require_support(server, view.datatype, way)
    model = server.load(model or dlpack_roundtrip(datatypes_of(server)))
    inputs = order_for(view, way=way, **changes)
    expected = model.expected(inputs)

    reply = server.client().send(Request.of(model, inputs, outputs=list(expected)))

    if reason := refusal_in(reply):
        if view.is_dense:
            raise dense_refused(view, reason, reply)
        _require_dense_taken(server, view.datatype, way, model)
        return
    try:
        assert_tensors_equal(dict(reply), expected, tolerance=EXACT)
    except CheckFailed as failure:
        failure.evidence = f"{reply.status}\nhanded    {view}\n{failure.evidence}".strip()
        if failure.symptom == "wrong values" and _was_read_as_dense(view, reply):
            failure.cause = f"Likely: {_strides_of(view)} ignored. {_READ_AS_DENSE}"
            failure.fix = "Make the tensor dense first, with torch's contiguous() or a copy."
        raise


def dense_refused(view: View, reason: str, reply: Reply) -> CheckFailed:
    cause = fix = ""
    if "contiguous" in reason and 0 in view.shape:
        cause = (
            f"Likely: axis {view.shape.index(0)} has size 0. An empty tensor is dense whatever its "
            "strides, so contiguous() leaves them as they are, and the server compares them."
        )
        fix = "Test for an empty tensor, and make that one from a NumPy array of the same shape."
    elif "contiguous" in reason and view.odd_axes:
        cause = (
            f"Likely: axis {view.odd_axes[-1]} has size 1. Its stride is never used, "
            "and the server compares it all the same."
        )
    return CheckFailed(
        "refused",
        f"A dense tensor of shape {list(view.shape)} was refused: {reason}",
        cause=cause,
        evidence=f"{reply.status.call} -> {reply.status.code}\nhanded    {view}",
        fix=fix,
    )


def _require_dense_taken(server: Server, datatype: str, way: str, model: Model) -> None:
    """A server that refuses every tensor of a datatype has not looked at this one's strides."""
    __tracebackhide__ = True
    try:
        assert_imported(server, dense(2, 3).of(datatype), way, model)
    except CheckFailed as failure:
        if failure.symptom != "refused":
            raise
        raise NotRun(
            f"The server refuses even a dense {datatype} tensor by DLPack, so its strides were "
            "not put to the test. Use a release that takes one."
        ) from None


def _was_read_as_dense(view: View, reply: Reply) -> bool:
    following = view.storage()[view.offset : view.offset + view.size]
    return any(np.array_equal(values.ravel(), following) for values in reply.values())


def _strides_of(view: View) -> str:
    axes = " and ".join(map(str, view.gapped_axes))
    many = len(view.gapped_axes) > 1
    return f"the strides of axes {axes} are" if many else f"the stride of axis {axes} is"
