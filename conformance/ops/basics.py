"""With its op library a model is right. Without it, or with the wrong one, the fault is told."""

from __future__ import annotations

from pytest_servecheck.conformance.loading.support import (
    StartServer,
    assert_refused,
    own_server_for,
)
from pytest_servecheck.conformance.ops.support import (
    MODELS,
    PRELOADED,
    library_of_another_version,
    op_library,
    preloading,
    with_library,
)
from pytest_servecheck.conformance.support import (
    TRITON_DOCS,
    assert_answers,
    cases,
    expect,
    rule,
    sample_request,
)
from pytest_servecheck.core.compare import assert_tensors_equal
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo import custom_op, tokenizer
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.suppression import SUPPRESSION

_GUIDE = f"{TRITON_DOCS}/user_guide/custom_operations.md"
_REPORTS = "github.com/triton-inference-server/server/issues"
# A container's log lags behind the server.
_LOG_DELAY_S = 5


def _models(*runtimes: str) -> dict[str, Model]:
    return {runtime: MODELS[runtime] for runtime in runtimes}


@rule("ops.model-library", source=_GUIDE)
@cases("model", _models("python", "onnx", "tensorflow"))
def test_library_of_the_model(server: Server, start_server: StartServer, model: Model) -> None:
    """A model that brings its op library answers with the right values."""
    library = op_library(server, model.runtime)
    # TensorFlow keeps an op until the server ends, so no other check may get this server.
    own = start_server(StartOptions())

    assert_answers(own.client(), own.load(with_library(own, model, library)))


@rule("ops.preloaded-library", source=_GUIDE)
@cases("model", _models("python", "torch", "tensorflow"))
def test_preloaded_library(server: Server, start_server: StartServer, model: Model) -> None:
    """A model whose op library was preloaded answers with the right values."""
    if model is tokenizer.TOKENIZER and _preloads_tf_text(server):
        own = server
    else:
        own = start_server(preloading(server, op_library(server, model.runtime)))

    assert_answers(own.client(), own.load(model))


@rule("ops.built-in", source=f"{_GUIDE}#pytorch", needs=("torchvision-ops",), risk="load")
def test_torchvision_is_built_in(server: Server) -> None:
    """A TorchScript model that uses a torchvision op answers with no library added."""
    try:
        server.load(SUPPRESSION)
    except CheckFailed as failure:
        is_own_build = server.target.how != "release" and not server.spec.build
        if is_own_build and "torchvision::" in failure.evidence:
            raise Unsupported(
                "This build has no torchvision ops. TRITON_PYTORCH_ENABLE_TORCHVISION adds them."
            ) from None
        raise
    assert_answers(server.client(), SUPPRESSION)


@rule("ops.missing-library", source=f"{_REPORTS}/4042")
@cases("model", MODELS)
def test_missing_library(server: Server, start_server: StartServer, model: Model) -> None:
    """Without its op library a model fails at its load or its first request, naming the op."""
    op = tokenizer.OP if model is tokenizer.TOKENIZER else custom_op.OP

    _assert_fault_is_told(own_server_for(model, server, start_server), model, op)


@rule("ops.wrong-version", source=f"{_REPORTS}/5803")
@cases("model", _models("python", "onnx", "tensorflow"))
def test_library_of_another_version(
    server: Server, start_server: StartServer, model: Model
) -> None:
    """With a library for another version of its framework, a model fails and the library is
    named. The server lives on."""
    library = library_of_another_version(server, model.runtime)
    own = start_server(StartOptions())
    named = "op.so" if model.runtime != "onnx" else "servecheck_other_version"

    _assert_fault_is_told(own, with_library(own, model, library), named)


@rule("ops.endpoints-after-preload", source=f"{_REPORTS}/4061")
@cases("runtime", {"plain": "python", "torch": "torch", "tf-text": "tensorflow"})
def test_endpoints_after_preload(server: Server, start_server: StartServer, runtime: str) -> None:
    """With an op library preloaded, every endpoint still answers, on both protocols."""
    if runtime == "tensorflow" and _preloads_tf_text(server):
        own = server
    else:
        own = start_server(preloading(server, op_library(server, runtime)))
    # The model uses no op: a library's own copy of RE2 or protobuf can break the server itself.
    model = own.load(ADD_SUB)

    for client in (own.http, own.grpc):
        for health in (client.live(), client.ready(), client.model_ready(model)):
            expect(health, "not ready", "A health call says no after the preload.", health.status)
        client.server_metadata().status.require_ok()
        client.model_metadata(model).status.require_ok()
        assert_answers(client, model)
    own.config(model)
    own.statistics(model)
    own.index()


@rule("ops.bad-preload", source=f"{_REPORTS}/4212")
@cases("fault", {name: name for name in ("wrong-path", "not-a-library", "wrong-version")})
def test_bad_preload_is_told(server: Server, start_server: StartServer, fault: str) -> None:
    """A preload that cannot take effect is named at the start, though the server may go on."""
    if fault == "wrong-version":
        options = preloading(server, library_of_another_version(server, "python"))
    else:
        pointer = b"version https://git-lfs.github.com/spec/v1\n"
        options = preloading(server, pointer if fault == "not-a-library" else None)

    try:
        own = start_server(options)
    except SetupError as refusal:
        # The way in which a user's own bad preload ends a run.
        if PRELOADED not in refusal.evidence:
            raise
    else:
        is_named = wait_until(lambda: PRELOADED in own.log(), _LOG_DELAY_S)
        observed = "The server started without the library, and its log does not say so."
        expect(is_named, "silent", observed, last_lines(own.log()))


def _assert_fault_is_told(server: Server, model: Model, name: str) -> None:
    __tracebackhide__ = True
    status = server.try_load(model)
    if status.ok:
        reply = server.client().send(sample_request(model))
        if reply.status.ok:
            assert_tensors_equal(reply, model.expected(model.sample))
            raise NotRun("The server has this op already, so there is no fault to see.")
        status = reply.status
    else:
        assert_refused(server, model, status)
    # Old releases keep the reason for a refused load to their log.
    is_named = name in status.message or wait_until(lambda: name in server.log(), _LOG_DELAY_S)
    expect(is_named, "vague reason", f"Neither the error nor the log names {name}.", status)
    health = server.client().live()
    expect(health, "not live", "After the fault the server is not live.", health.status)


def _preloads_tf_text(server: Server) -> bool:
    """The user's own library is the one that fits an image."""
    file = tokenizer.LIBRARY.rpartition("/")[2]
    return any(path.endswith(file) for path in server.target.settings.preload)
