"""The batching area says what it could not look at, and passes none of it."""

from tests.running import run_servecheck, write_files

# The server gets each model without its batcher, so every request runs alone and at once.
WITHOUT_A_BATCHER = """
from dataclasses import replace
from pytest_servecheck.servers.triton.kind import Triton

layout = Triton.layout
Triton.layout = staticmethod(
    lambda model, **named: layout(replace(model, batching=None), **named)
)
"""
NEED_A_BATCH = [
    "batching.alone-equals-batched:python",
    "batching.failed-mate:http",
    "batching.full-goes-at-once",
    "batching.malformed-mate",
    "batching.mixed-lengths:grpc",
    "batching.mixed-transports",
    "batching.own-rows:grpc-raw",
    "batching.preferred-size",
    "batching.ragged-rows:http-json",
    "batching.requested-outputs:http",
    "batching.statistics",
    "batching.within-maximum",
]


def test_a_batcher_that_merges_nothing_fails_one_rule_and_passes_none_that_need_it(tmp_path):
    write_files(tmp_path, {"conftest.py": WITHOUT_A_BATCHER})
    selection = [f"--servecheck-rule={check}" for check in [*NEED_A_BATCH, "batching.merges"]]

    run = run_servecheck(tmp_path, "--servecheck-gpu=off", *selection)

    assert run.outcomes() == dict.fromkeys(NEED_A_BATCH, "not-run") | {
        "batching.merges:equal": "failed",
        "batching.merges:ragged": "failed",
    }
    assert all("never formed" in run.result(check)["message"] for check in NEED_A_BATCH)
    said = run.result("batching.merges:equal")["message"]
    assert "4 requests ran in batches of [2, 2, 2, 2] rows. Expected one batch of 8." in said
