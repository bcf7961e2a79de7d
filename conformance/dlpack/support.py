"""What the DLPack checks share: their sources, and how a hand-over is judged."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pytest

from pytest_servecheck.conformance.support import cases, expect
from pytest_servecheck.core.compare import EXACT, assert_tensors_equal
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.dlpack_framework import UNABLE
from pytest_servecheck.model_zoo.dlpack_roundtrip import (
    DATATYPES,
    REFUSED,
    REPORT,
    dlpack_roundtrip,
    dlpack_type,
    facts_in,
    order_for,
)
from pytest_servecheck.model_zoo.dlpack_roundtrip.capsules import CPU, CUDA_HOST
from pytest_servecheck.model_zoo.dlpack_roundtrip.views import View, dense
from pytest_servecheck.protocols.messages import Reply, Request

BACKEND_DOCS = "triton-inference-server/python_backend:README.md#interoperability-and-gpu-support"
HEADER = "dmlc/dlpack:include/dlpack/dlpack.h"
PYTHON_SPEC = "dmlc/dlpack:docs/source/python_spec.rst"
ISSUES = "https://github.com/triton-inference-server/server/issues"
DLPACK = ("dlpack",)
EXPORT = ("dlpack", "optional-inputs")
# A tensor is handed over as a capsule, or as an object with `__dlpack__`.
over_both_ways = cases("way", {way: way for way in ("capsule", "protocol")})
# The datatypes that DLPack and its users took up late, beside one that they always had.
AWKWARD = ("FP32", "BOOL", "FP16", "BF16")
# A scalar, and each axis as 0 or 1.
SHAPES = (
    (),
    (1,),
    (5,),
    (2, 3),
    (1, 3),
    (3, 1),
    (1, 1),
    (2, 1, 4),
    (1, 3, 8, 8),
    (0,),
    (0, 3),
    (3, 0),
)

_READ_AS_DENSE = "The values received are just those that follow the first one in memory."


def each(name: str, values: Iterable[str]) -> pytest.MarkDecorator:
    return cases(name, {value: value for value in values})


def shape_name(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def shapes_for(datatype: str) -> tuple[tuple[int, ...], ...]:
    """Every shape with every datatype would double the area's time."""
    return SHAPES if datatype in AWKWARD else ((), (2, 3))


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


def send(server: Server, model: Model, inputs: Tensors, outputs: Sequence[str] = ()) -> Reply:
    reply = server.client().send(Request.of(model, inputs, outputs=outputs))
    if lack := reply.status.message.partition(UNABLE)[2]:
        raise NotRun(f"The framework of {model.name} lacks this kind of DLPack tensor: {lack}")
    return reply


def report_of(server: Server, model: Model, inputs: Tensors) -> Any:
    """The facts that `model` reports, once the bytes that it read are seen to be right."""
    __tracebackhide__ = True
    reply = answer_of(server, model, inputs)
    assert_tensors_equal(reply, model.expected(inputs))
    return facts_in(reply)


def answer_of(server: Server, model: Model, inputs: Tensors) -> Reply:
    """The report of a model whose DLPack calls are all valid."""
    __tracebackhide__ = True
    reply = send(server, server.load(model), inputs, [spec.name for spec in REPORT])
    if reason := refusal_in(reply):
        observed = f"A valid DLPack call was refused: {reason}"
        raise CheckFailed("refused", observed, evidence=reply.exchange)
    return reply


def assert_describes(header: Any, view: View) -> None:
    """A capsule's fields are those of the dense tensor `view`, in host memory."""
    __tracebackhide__ = True
    said = f"The capsule for {view.datatype}{list(view.shape)}"
    wanted = dlpack_type(view.datatype)
    observed = f"{said} has the type code, bits and lanes {header['type']}; expected {wanted}."
    expect(header["type"] == wanted, "wrong datatype", observed)
    shape, strides = tuple(header["shape"]), header["strides"]
    expect(shape == view.shape, "wrong shape", f"{said} has the shape {list(shape)}.")
    is_dense = strides is None or View(shape, tuple(strides)).is_dense
    expect(is_dense, "wrong strides", f"{said} has the strides {strides}.")
    devices = header["device"], header["announced_device"]
    observed = f"{said} has the device {devices[0]}; the tensor announced {devices[1]}."
    expect(devices[0] == devices[1] and devices[0][0] in (CPU, CUDA_HOST), "wrong device", observed)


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

    reply = send(server, model, inputs, list(expected))

    if reason := refusal_in(reply):
        if view.is_dense:
            raise dense_refused(view, reason, reply)
        require_dense_taken(server, view.datatype, way, model)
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
    if 0 in view.shape:
        cause = (
            f"Likely: axis {view.shape.index(0)} has size 0. An empty tensor is dense whatever its "
            "strides, so contiguous() leaves them as they are, and the server compares them."
        )
        fix = "Test for an empty tensor, and make that one from a NumPy array of the same shape."
    elif view.odd_axes:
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


def require_dense_taken(
    server: Server, datatype: str, way: str = "capsule", model: Model | None = None
) -> None:
    """What a server does with a datatype that it always refuses shows nothing about a rule."""
    __tracebackhide__ = True
    try:
        assert_imported(server, dense(2, 3).of(datatype), way, model)
    except CheckFailed as failure:
        if failure.symptom != "refused":
            raise
        raise NotRun(
            f"The server refuses even a dense {datatype} tensor by DLPack, so there was "
            "nothing to look at. Use a release that takes one."
        ) from None


def _was_read_as_dense(view: View, reply: Reply) -> bool:
    following = view.storage()[view.offset : view.offset + view.size]
    return any(np.array_equal(values.ravel(), following) for values in reply.values())


def _strides_of(view: View) -> str:
    axes = " and ".join(map(str, view.gapped_axes))
    many = len(view.gapped_axes) > 1
    return f"the strides of axes {axes} are" if many else f"the stride of axis {axes} is"
