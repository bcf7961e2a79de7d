"""The largest request is sent as JSON too, which a server may limit by itself."""

import json

import numpy as np
import pytest

from pytest_servecheck.user_models.large_json import json_request
from tests.faults.inner_run import ENVIRONMENT, PLUGIN
from tests.running import run_servecheck, write_files
from tests.user_models.writing import model, write_project

RULE = "model.largest-request"
# The real server, behind a proxy that limits JSON as Triton does from 25.06 on.
_LIMITS_JSON = """
from tests.faults.plugin import Planter

def _answer(planter, turn, call):
    is_json = call.protocol == "http" and call.headers.get("Content-Type") == "application/json"
    if is_json and len(call.body) > 2**16:
        return call.refuse({status}, "Request JSON size exceeds the maximum allowed value of 65536")
    return call.forward()

Planter._answer = _answer
"""


def test_a_batch_is_cut_to_what_passes_the_usual_limit():
    row = np.random.default_rng(0).random((1, 50_000), np.float32)

    request = json_request({"x": np.broadcast_to(row, (500, 50_000))}, 500)

    true_size = request.rows * len(json.dumps(row.ravel().tolist()))
    assert len(request.inputs["x"]) == request.rows
    assert 2**26 < true_size < 2**27
    assert request.size == pytest.approx(true_size, rel=0.02)
    assert json_request({"x": row}, 1).rows is json_request({"x": row}, 0).rows is None


@pytest.mark.parametrize(("status", "outcome"), [(400, "passed"), (500, "failed")])
def test_a_limit_is_named_and_a_server_error_fails(tmp_path, status, outcome):
    wide = model('return {"y": x}', inputs=("x FP32 [2000]",), outputs=("y FP32 [2000]",))
    write_project(tmp_path, {"wide": wide})
    write_files(tmp_path, {"limits_json.py": _LIMITS_JSON.format(status=status)})
    options = ("-p", "limits_json", "--servecheck-models=models", f"--servecheck-rule={RULE}")

    run = run_servecheck(tmp_path, *PLUGIN, *options, env=ENVIRONMENT)

    assert run.result(RULE)["outcome"] == outcome, run
    assert "JSON" in run.output
    assert "--http-max-input-size" in run.output
