"""The kit proves nothing unless the proxy itself is harmless, and a miss is noticed."""

import pytest

from tests.faults import Fault
from tests.faults.fault import fault_file
from tests.faults.inner_run import ENVIRONMENT, PLUGIN, miss
from tests.running import run_servecheck

FAULT = Fault("tensors.text", "wrong values", says="y[0]")
TRIPPED = {"outcome": "failed", "symptom": "wrong values", "exercised": True, "message": "y[0] is"}
REACHED = {"reached": True, "errors": []}


@pytest.mark.matrix
def test_the_same_checks_hold_through_a_proxy_that_only_decodes_and_encodes(tmp_path):
    faults = [*fault_file("protocol").FAULTS, *fault_file("tensors").FAULTS]
    selection = [f"--servecheck-rule={fault.check}" for fault in faults]

    run = run_servecheck(tmp_path, *PLUGIN, *selection, env=ENVIRONMENT)

    assert run.exit_code == 0, run
    assert set(run.outcomes().values()) == {"passed", "known"}


@pytest.mark.parametrize(
    ("result", "record"),
    [
        ({"outcome": "passed", "symptom": None}, {}),
        ({"outcome": "known"}, {}),
        ({"symptom": "connection lost"}, {}),
        ({"exercised": False}, {}),
        ({"message": "z[0] is"}, {}),
        ({}, {"reached": False}),
        ({}, {"errors": ["KeyError"]}),
    ],
)
def test_only_the_expected_failure_counts(result, record):
    assert miss(FAULT, TRIPPED, REACHED) is None
    assert miss(FAULT, TRIPPED | result, REACHED | record)
