"""A model loads, answers and unloads; a broken one is refused and harms no other."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import replace

from pytest_servecheck.conformance.loading.support import (
    REPOSITORY,
    StartServer,
    assert_refused,
    load_or_hang,
    own_server_for,
    states,
    with_config,
)
from pytest_servecheck.conformance.support import (
    assert_answers,
    cases,
    expect,
    over_every_transport,
    rule,
    sample_request,
)
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import NotRun, Unsupported
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.caffe2_linear import CAFFE2_LINEAR
from pytest_servecheck.model_zoo.raises import RAISES
from pytest_servecheck.protocols.client import Client

_BROKEN = {
    "raises": RAISES,
    "import-error": replace(ADD_SUB, name="imports", files={"model.py": b"import not_installed"}),
    "no-model-file": replace(ADD_SUB, name="no_model_file", files={}),
    "no-version": replace(ADD_SUB, name="no_version", versions=()),
    "bad-config": with_config(ADD_SUB, "bad_config", b"input { name"),
}
_TENSORS = b"""
input { name: "data" data_type: TYPE_UINT8 dims: [4] }
output { name: "scores" data_type: TYPE_FP32 dims: [2] }
"""
# The config says what it is, so that it is sent to a server that is known not to run it.
_CAFFE2 = with_config(
    replace(CAFFE2_LINEAR, runtime="python"), "removed", b'platform: "caffe2_netdef"' + _TENSORS
)
# Each model, with a pattern for the words that point at its fault.
_CAUSES = {
    "removed-backend": (_CAFFE2, "caffe2|platform|backend"),
    "unknown-backend": (
        with_config(ADD_SUB, "misspelt", b'backend: "pyhton"' + _TENSORS),
        "pyhton",
    ),
    "byte-order-mark": (
        with_config(ADD_SUB, "marked", BOM_UTF8 + b'backend: "python"' + _TENSORS),
        "config|pars",
    ),
}


@rule("loading.ready-then-answers", source=f"{REPOSITORY}#load", risk="load")
@over_every_transport
def test_loaded_model_answers(server: Server, client: Client) -> None:
    """Once its load returns, a model is READY and its first request gets the right answer."""
    model = server.load(replace(ADD_SUB, name=f"first_request_{client.transport}"))

    health = client.model_ready(model)

    expect(health, "not ready", "The load returned, and the model is not ready.", health.status)
    listed = states(server, model)
    # A running server gets the model as an upload, and its index need list only its own folders.
    if listed or server.target.how != "url":
        expect(listed == ["READY"], "wrong index", f"The index gives the model as {listed}.")
    assert_answers(client, model)


@rule("loading.unload", source=f"{REPOSITORY}#unload")
def test_unloaded_model_is_gone(server: Server) -> None:
    """An unloaded model is not ready and answers nothing, until it is loaded again."""
    model = server.load(replace(ADD_SUB, name="unloaded"))
    assert_answers(server.http, model)

    server.unload(model)

    # An unload takes over a second, so both protocols look at the same one.
    for client in (server.http, server.client("grpc-raw")):
        health, reply = client.model_ready(model), client.send(sample_request(model))
        expect(not health, "ready", "An unloaded model is still ready.", health.status)
        expect(not reply.status.ok, "accepted", "An unloaded model still answers.", reply.exchange)
    assert_answers(server.http, server.load(model))


@rule("loading.broken-refused", source=f"{REPOSITORY}#load")
@cases("broken", _BROKEN)
def test_broken_model_is_refused(
    server: Server, start_server: StartServer, check: Check, broken: Model
) -> None:
    """A broken model is refused in time and with a reason, and is not READY."""
    # With the release's defaults, a model's code is first imported to auto-complete its config.
    options = StartOptions(release_defaults=broken is _BROKEN["import-error"])
    own = own_server_for(broken, server, start_server, options)

    # A refusal may take ten seconds. Only where a hang is listed can giving up early do no harm.
    is_listed = any(each.symptom == "hang" for each in check.defects_of(own))
    status = load_or_hang(own, broken) if is_listed else own.try_load(broken)

    assert_refused(own, broken, status)


@rule("loading.removed-backend-refused", source=f"{REPOSITORY}#load")
def test_model_of_a_removed_backend_is_refused(server: Server, start_server: StartServer) -> None:
    """A Caffe2 model is refused, and is not READY, on a release that no longer has Caffe2."""
    _require_no_caffe2(server)
    own = own_server_for(_CAFFE2, server, start_server)

    assert_refused(own, _CAFFE2, own.try_load(_CAFFE2))


@rule("loading.refusal-names-cause", source=f"{REPOSITORY}#load")
@cases("case", _CAUSES)
def test_refusal_names_its_cause(
    server: Server, start_server: StartServer, case: tuple[Model, str]
) -> None:
    """The reply to a refused load describes the fault: a caller may not have the server's log."""
    broken, cause = case
    if broken is _CAFFE2:
        _require_no_caffe2(server)

    status = own_server_for(broken, server, start_server).try_load(broken)

    if status.ok:
        raise NotRun(f"The server loads {broken.name}, so there is no refusal to read.")
    is_named = re.search(cause, status.message, re.IGNORECASE)
    expect(is_named, "vague reason", "The refusal does not say what is wrong.", status)


@rule("loading.broken-harms-no-other", source=f"{REPOSITORY}#load")
def test_broken_model_harms_no_other(own_server: Server) -> None:
    """After refused loads, a loaded model still answers and a new one still loads."""
    before = own_server.load(ADD_SUB)

    for kind in ("raises", "no-version", "bad-config"):
        # A server need not have a form of each.
        with suppress(Unsupported):
            own_server.try_load(_BROKEN[kind])
    if list(own_server.repository.touched) == [before.name]:
        raise Unsupported("The zoo has no broken model for this server.")

    assert_answers(own_server.client(), before)
    assert_answers(own_server.client(), own_server.load(replace(ADD_SUB, name="loaded_after")))


@rule("loading.mended-model-loads", source=f"{REPOSITORY}#load")
def test_mended_model_loads(server: Server, start_server: StartServer) -> None:
    """A model that was refused loads and answers once its files are mended."""
    broken = _BROKEN["no-version"]
    own = own_server_for(broken, server, start_server)
    assert_refused(own, broken, own.try_load(broken))

    mended = own.load(replace(ADD_SUB, name=broken.name))

    assert_answers(own.client(), mended)


def _require_no_caffe2(server: Server) -> None:
    try:
        server.require_runtime("caffe2")
    except Unsupported:
        return
    raise Unsupported("This server is not known to have dropped Caffe2.")
