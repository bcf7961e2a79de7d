"""The hosted backends and `inspect` agree with NVIDIA's backends on generated models."""

import pytest

from pytest_servecheck.diagnosis.explanation import UNKNOWN, explain
from tests.servers.triton.native_cases import recording

NATIVE = recording.read_recording()
ONNX, TORCH = ({n: NATIVE[n] for n in NATIVE if n.startswith(kind)} for kind in ("onnx", "torch"))


def observed(framework, request, tmp_path_factory):
    """Of the cases that are selected, all on one server."""
    tests = (each for each in request.session.items if request.fixturename in each.fixturenames)
    selected = [each.callspec.params["name"] for each in tests]
    return recording.observe_hosted(framework, selected, tmp_path_factory.mktemp(framework))


@pytest.fixture(scope="module")
def hosted_onnx(request, tmp_path_factory):
    return observed("onnx", request, tmp_path_factory)


@pytest.fixture(scope="module")
def hosted_torch(request, tmp_path_factory):
    return observed("torch", request, tmp_path_factory)


def one_in(step, names):
    """Each load imports its framework anew, so CI leaves the others to the matrix."""
    marks = [[pytest.mark.matrix] if number % step else [] for number in range(len(names))]
    return [pytest.param(name, marks=own) for name, own in zip(names, marks, strict=True)]


def assert_alike(name, hosted):
    case, native = recording.make_case(name), NATIVE[name]
    assert recording.hosted_agrees(native, hosted), f"{case}\nnative {native}\nhosted {hosted}"


def test_the_recording_is_of_these_cases():
    changed = [
        name for name in NATIVE if recording.make_case(name).digest() != NATIVE[name]["digest"]
    ]

    assert not changed, "Record them again: python -m tests.servers.triton.native_cases record"


@pytest.mark.slow
@pytest.mark.parametrize("name", one_in(3, ONNX))
def test_hosted_onnx(hosted_onnx, name):
    assert_alike(name, hosted_onnx[name])


@pytest.mark.frameworks
@pytest.mark.parametrize("name", one_in(4, TORCH))
def test_hosted_torchscript(hosted_torch, name):
    assert_alike(name, hosted_torch[name])


@pytest.mark.parametrize("name", NATIVE)
def test_inspect(name, tmp_path):
    case, native = recording.make_case(name), NATIVE[name]

    findings = recording.inspected(case, tmp_path)

    assert recording.inspect_agrees(native, case, findings), f"{case}\n{native}\n{findings}"


def test_each_error_of_a_backend_has_a_known_cause():
    messages = {each.get("refused") or each.get("error", "") for each in NATIVE.values()}
    # Of a config that it cannot complete, the server gives the reason only in its log.
    telling = [each for each in messages if each and "failed to poll" not in each]

    assert [each for each in telling if explain(each)[0].rule == UNKNOWN] == []
