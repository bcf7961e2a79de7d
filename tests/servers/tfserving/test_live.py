"""Against the real server that SERVECHECK_TFSERVING_BIN or SERVECHECK_TFSERVING_IMAGE names."""

import json
from dataclasses import replace

import psutil
import pytest

from pytest_servecheck.conformance.batching.serving import WRONG_BODIES
from pytest_servecheck.conformance.serving_support import post
from pytest_servecheck.conformance.support import assert_answers
from pytest_servecheck.core.compare import assert_tensors_equal
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.diagnosis.explanation import explain
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.two_signatures import TWO_SIGNATURES
from pytest_servecheck.model_zoo.versioned import VERSIONED
from tests.running import run_servecheck, write_files
from tests.servers.tfserving.running import (
    PROGRAM,
    SPEC,
    TEXT_CLASSIFIER,
    corrected_body,
    needs_a_server,
    write_models,
)

pytestmark = needs_a_server


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = write_files(
        tmp_path_factory.mktemp("live"), {"pyproject.toml": '[tool.servecheck]\nmemory = "3g"'}
    )
    return make_plan({"target": [SPEC]}, folder).targets[0]


@pytest.fixture
def server(pool, target):
    yield pool.shared(target)
    pool.finish_check(None)


def test_the_whole_suite_passes(tmp_path):
    write_models(
        tmp_path / "models", text=TEXT_CLASSIFIER, versioned=replace(VERSIONED, native_config={})
    )
    entry = 'name: "v" base_path: "/models/versioned" model_version_policy { all {} }'
    config = f"model_config_list {{ config {{ {entry} }} }}"
    write_files(
        tmp_path,
        {"models/models.config": config, "pyproject.toml": '[tool.servecheck]\nmemory = "3g"'},
    )

    run = run_servecheck(
        tmp_path,
        f"--servecheck-target={SPEC}",
        "--servecheck-models=models",
        timeout_s=1800,
        report="report",
    )

    assert run.exit_code == 0, run
    assert sum(each["exercised"] for each in run.results) > 200
    for check in ("model.answers:versioned/2", "model.row-form:text", "model.together"):
        assert run.result(check)["outcome"] == "passed"


@pytest.mark.parametrize("mistake", WRONG_BODIES)
def test_the_corrected_body_is_answered(tmp_path, server, mistake):
    model = server.load(TEXT_CLASSIFIER)
    body = WRONG_BODIES[mistake]("tokens", model.sample["tokens"].tolist())

    refusal = post(server, model, body)
    (finding,) = explain(json.dumps(refusal.body), write_models(tmp_path, text=model), body)

    assert refusal.status.code == "HTTP 400"
    reply = post(server, model, corrected_body(finding)).require_ok()
    assert_tensors_equal(reply, model.expected(model.sample))


def test_a_failed_model_loads_once_it_is_mended(server):
    mended = replace(ADD_SUB, name="mended")
    broken = replace(mended, overrides={"1/saved_model.pb": b"?"})

    assert [server.try_load(each).ok for each in (broken, broken, mended)] == [False, False, True]
    assert_answers(server.http, mended)


def test_a_model_with_no_version_does_not_hold_up_the_next(server):
    refusal = server.try_load(
        replace(ADD_SUB, name="no_version", versions=(), overrides={"a": b""})
    )

    assert "no folder named by a number" in refusal.message
    assert_answers(server.http, server.load(replace(ADD_SUB, name="café 100%")))


def test_a_running_server_is_checked_by_its_url(tmp_path, server):
    server.load(TEXT_CLASSIFIER)
    http, grpc = (server.endpoints[each].address for each in ("http", "grpc"))
    table = f"[tool.servecheck.models.{TEXT_CLASSIFIER.name}]"
    settings = f'[tool.servecheck]\ngrpc = "{grpc}"\npace = 0\n{table}\n'

    run = run_servecheck(
        write_files(tmp_path, {"pyproject.toml": settings}),
        f"--servecheck-target=tfserving+url:http://{http}",
    )

    assert run.exit_code == 0, run
    for check in ("protocol.model-metadata:http", "model.row-form", "model.batch-rows"):
        assert run.result(check)["outcome"] == "passed"
    assert run.result("tensors.limits:INT8-http-json")["outcome"] == "not-run"


@pytest.mark.skipif(not PROGRAM, reason="needs SERVECHECK_TFSERVING_BIN")
def test_a_program_is_reached_from_loopback_only(server):
    ports = {endpoint.port for endpoint in server.endpoints.values()}

    listening = [
        each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN
    ]

    assert {each.laddr.ip for each in listening if each.laddr.port in ports} == {"127.0.0.1"}


def test_a_mistyped_flag_is_not_ignored(pool, target):
    with pytest.raises(SetupError, match="ignored the argument --enable_batchin"):
        pool.start_own(target, StartOptions(("--enable_batchin",)))


def test_replies_as_tensor_content_are_read(pool, target):
    pytest.importorskip("tensorflow_serving")
    own = pool.start_own(target, StartOptions(("--enable_serialization_as_tensor_content=true",)))

    for model in (ADD_SUB, TWO_SIGNATURES):
        reply = assert_answers(own.client("grpc-raw"), own.load(model))

        assert all(tensor.tensor_content for tensor in reply.body.outputs.values())
    pool.finish_check(None)
