"""The lifecycle area on servers that are not the default one."""

import pytest

from pytest_servecheck.core.waiting import wait_until
from tests.launchers.booting import booted
from tests.launchers.places import PROCESS, project_in
from tests.running import run_servecheck


def test_readiness_that_the_user_turned_off_is_no_failure(tmp_path):
    project_in(tmp_path, 'arguments = ["--strict-readiness=false"]\n')
    rules = ["lifecycle.ready-means-all", "protocol.server-live:http"]

    run = run_servecheck(tmp_path, *(f"--servecheck-rule={rule}" for rule in rules))

    result = run.result("lifecycle.ready-means-all")
    assert (run.exit_code, result["outcome"]) == (0, "unsupported"), run
    assert "arguments turn off" in result["message"]


@pytest.mark.matrix
def test_a_running_server_is_checked_without_harm(tmp_path):
    with booted(tmp_path / "server", PROCESS) as server:
        grpc, http = (server.endpoints[protocol].address for protocol in ("grpc", "http"))
        project_in(tmp_path, f'grpc = "{grpc}"\npace = 0\nallow = ["load", "malformed"]\n')

        run = run_servecheck(
            tmp_path, f"--servecheck-target=triton+url:http://{http}", "--servecheck-only=lifecycle"
        )

        assert run.exit_code == 0, run
        # It is not ready until the last upload has been unloaded.
        assert wait_until(server.client().ready, 60)
        assert not any(map(server.client().model_ready, ["scale", "scale_uploaded", "gated"]))
        assert not list(server.launcher.workspace.scratch.glob("servecheck-gate-*"))
    assert {each["rule"] for each in run.results if each["outcome"] == "not-run"} == {
        "lifecycle.dead-worker",
        "lifecycle.ensemble-answers",
        "lifecycle.ensemble-one-output",
        "lifecycle.ensemble-step-fails",
        "lifecycle.failed-reload",
        "lifecycle.iterative-one-request",
        "lifecycle.ready-means-all",
    }
