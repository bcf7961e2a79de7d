"""A backend that is not there gives `unsupported` or `not-run`; one that is there is tried."""

import pytest

from pytest_servecheck.core.launch import LaunchSpec
from pytest_servecheck.core.outcome import NotRun, Unsupported
from pytest_servecheck.servers.base import Identity
from pytest_servecheck.servers.triton.runtimes import require_runtime

IMAGE = LaunchSpec(("tritonserver",))
WHEEL = LaunchSpec(("tritonserver",), build="a wheel")
HOSTING = LaunchSpec(("tritonserver",), build="a wheel", hosted=("onnx",))


def require(runtime, version, spec, backends):
    stack = {"backends": backends} if backends else {}
    return require_runtime(runtime, Identity(version, frozenset()), spec, stack)


@pytest.mark.parametrize(
    "case",
    [
        ("onnx", "2.51.0", HOSTING, "onnxruntime python"),
        ("ensemble", "2.51.0", WHEEL, "python"),
        ("torch", "2.51.0", IMAGE, "python pytorch"),
        ("tensorflow", "2.20.0", IMAGE, "python tensorflow1 tensorflow2"),
        # Added to an image by its user.
        ("tensorflow", "2.60.0", IMAGE, "python tensorflow"),
        ("paddle", "2.15.0", IMAGE, "paddle python"),
        # Part of the server's own library.
        ("tensorrt", "2.13.0", IMAGE, "python"),
        ("caffe2", "2.4.0", IMAGE, "python"),
        # Nothing was surveyed.
        ("onnx", "2.0.0", IMAGE, ""),
        ("onnx", "0.0.0", IMAGE, ""),
    ],
)
def test_it_is_tried(case):
    assert require(*case) is None


@pytest.mark.parametrize(
    ("case", "outcome", "says"),
    [
        (("torch", "2.51.0", HOSTING, "onnxruntime python"), NotRun, "-frameworks=onnx,torch"),
        (("onnx", "2.36.0", WHEEL, "python"), NotRun, "23.10 (2.39.0) is the first that can"),
        (("tensorrt", "2.51.0", HOSTING, "python"), NotRun, "the image triton:24.10"),
        (("onnx", "2.51.0", IMAGE, "python"), NotRun, "no onnxruntime backend, only: python"),
        (("onnx", "0.0.0", IMAGE, "python"), NotRun, "an image that has it"),
        (("tensorflow", "2.56.0", IMAGE, "python"), Unsupported, "25.02 is the last release"),
        (("caffe2", "2.51.0", HOSTING, "python"), Unsupported, "20.10 is the last release"),
        (("python", "2.3.0", IMAGE, ""), Unsupported, "20.10 is the first release"),
        (("paddle", "2.51.0", IMAGE, "python"), Unsupported, "paddlepaddle/triton_paddle"),
    ],
)
def test_it_is_not_tried(case, outcome, says):
    with pytest.raises(outcome) as caught:
        require(*case)

    assert says in str(caught.value)
