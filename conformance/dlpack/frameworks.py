"""The server exchanges tensors with the real NumPy, torch, TensorFlow and CuPy that it has."""

from __future__ import annotations

from pytest_servecheck.conformance.dlpack.basics import EMPTY, STRIDED
from pytest_servecheck.conformance.dlpack.support import (
    BACKEND_DOCS,
    EXPORT,
    PYTHON_SPEC,
    assert_imported,
    datatypes_of,
    each,
    report_of,
    require_dense_taken,
    shapes_for,
)
from pytest_servecheck.conformance.support import cases, expect, rule
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.dlpack_export import export_order
from pytest_servecheck.model_zoo.dlpack_framework import dlpack_framework
from pytest_servecheck.model_zoo.dlpack_framework.bridges import dtype_name
from pytest_servecheck.model_zoo.dlpack_roundtrip.views import View, dense

ON_GPU = ("torch-cuda", "cupy")
_FRAMEWORKS = ("torch", "tensorflow", *ON_GPU)
_COMMON = ("FP32", "FP16", "INT64", "UINT8")
# Older frameworks lack the last three, and each must be able to end as not run by itself.
_KINDS = {
    "capsule": ("capsule", _COMMON),
    "protocol": ("protocol", _COMMON),
    "BOOL": ("capsule", ("BOOL",)),
    "BF16": ("capsule", ("BF16",)),
}
_VIEWS = {
    "1x3x0x8": EMPTY["1x3x0x8"],
    **{name: STRIDED[name] for name in ("transposed", "stepped")},
}

_PATIENCE_S = 10
_BAD_NAME = "PyCapsule_GetPointer called with incorrect name"
_BAD_NAME_CAUSE = "Likely: NumPy's destructor fails on the name that the server gave the capsule."

Kind = tuple[str, tuple[str, ...]]


def _exchanges(*frameworks: str) -> dict[str, tuple[str, Kind]]:
    return {
        f"{framework}-{name}": (framework, kind)
        for framework in frameworks
        for name, kind in _KINDS.items()
        if name != "BF16" or framework not in ("numpy", "cupy")
    }


@rule("dlpack.numpy-accepted", source=f"{BACKEND_DOCS}; {PYTHON_SPEC}", needs=EXPORT)
def test_numpy_array_is_accepted(own_server: Server) -> None:
    """A dense NumPy array is accepted through `__dlpack__`, and the model lives on."""
    model = _model_with(own_server, "numpy")
    report_of(own_server, model, model.sample)

    # Some releases never answer for a dead model, and this one has just answered at once.
    client = own_server.client()
    client.timeout_s = min(client.timeout_s, _PATIENCE_S)

    try:
        for view in _dense_views("numpy", ("FP32",)):
            assert_imported(own_server, view, "protocol", model)
    except CheckFailed as failure:
        if failure.symptom not in ("request failed", "hang"):
            raise
        # A container's log lags behind the server.
        is_logged = wait_until(lambda: _BAD_NAME in own_server.log(), 5)
        raise CheckFailed(
            "model lost",
            f"The model was given a NumPy array, and stopped answering. {failure.observed}",
            cause=_BAD_NAME_CAUSE if is_logged else "",
            evidence=failure.evidence,
        ) from None


@rule("dlpack.framework-accepted", source=BACKEND_DOCS, needs=EXPORT, risk="load")
@cases("exchange", _exchanges(*_FRAMEWORKS))
def test_dense_tensor_of_a_framework_is_accepted(
    server: Server, exchange: tuple[str, Kind]
) -> None:
    """A framework's dense tensor arrives unchanged."""
    framework, (way, datatypes) = exchange
    model = _model_with(server, framework)
    require_dense_taken(server, datatypes[0], way)

    for view in _dense_views(framework, datatypes):
        assert_imported(server, view, way, model)


@rule("dlpack.framework-views", source=BACKEND_DOCS, needs=EXPORT, risk="load")
@cases("view", _VIEWS)
@each("framework", ("torch", *ON_GPU))
def test_view_of_a_framework_is_right_or_refused(
    server: Server, framework: str, view: View
) -> None:
    """A framework's view arrives with the right values, or is refused if it is not dense."""
    assert_imported(server, view, model=_model_with(server, framework))


@rule("dlpack.framework-reads", source=BACKEND_DOCS, needs=EXPORT, risk="load")
@cases("exchange", _exchanges("numpy", *_FRAMEWORKS))
def test_framework_reads_an_input(server: Server, exchange: tuple[str, Kind]) -> None:
    """A framework takes the server's tensor with its dtype, shape and values."""
    framework, (way, datatypes) = exchange
    model = _model_with(server, framework)
    require_dense_taken(server, datatypes[0], way)

    for view in _dense_views(framework, datatypes):
        seen = report_of(server, model, export_order(view.values(), way))

        observed = (
            f"{framework} took {view.datatype}{list(view.shape)} as {seen['dtype']}{seen['shape']}."
        )
        expect(seen["dtype"] == dtype_name(view.datatype), "wrong datatype", observed)
        expect(tuple(seen["shape"]) == view.shape, "wrong shape", observed)


def _dense_views(framework: str, datatypes: tuple[str, ...]) -> list[View]:
    # The model can turn only a scalar in host memory into an output, and an empty tensor has no
    # device memory.
    return [
        dense(*shape).of(datatype)
        for datatype in datatypes
        for shape in shapes_for(datatype)
        if framework not in ON_GPU or (shape and all(shape))
    ]


def _model_with(server: Server, framework: str) -> Model:
    if framework in ON_GPU:
        server.require("gpu")
    package = framework.partition("-")[0]
    # CuPy is published under a name for each version of CUDA.
    if package != "numpy" and not any(
        name.partition("-cuda")[0] == package for name in server.stack
    ):
        raise NotRun(_how_to_get(server, package))
    return dlpack_framework(framework, datatypes_of(server))


def _how_to_get(server: Server, package: str) -> str:
    if server.target.how == "url":
        return "A running server's Python packages are not known. Use its image as the target."
    lacks = f"The server's Python has no {package}."
    if not server.spec.build:
        return f"{lacks} Use an image or an installation that has it."
    if package == "cupy":
        return f"{lacks} Add cupy-cuda12x to the target's 'requirements'."
    return f"{lacks} Add it: --servecheck-frameworks=onnx,{package}."
