"""What blocks, and what does not."""

import numpy as np
import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.settings import validate_settings
from pytest_servecheck.report.records import Selected
from pytest_servecheck.servers.base import server_kind
from tests.gate.recorded import answers, check, conclude, judge, side

PASSED, BROKE = check(), check("failed")
FAILED, OTHERWISE = check("failed", "hang"), check("failed", "wrong values")
KNOWN, NOT_RUN, UNSUPPORTED = check("known", "hang"), check("not-run"), check("unsupported")
VALUES = np.arange(1, 9, dtype=np.float32)


@pytest.mark.parametrize(
    ("old", "new", "change", "safe", "safe_if_strict"),
    [
        (PASSED, PASSED, "same", True, True),
        (PASSED, FAILED, "regressed", False, False),
        (PASSED, KNOWN, "regressed", False, False),
        (PASSED, BROKE, "regressed", False, False),
        (PASSED, NOT_RUN, "regressed", False, False),
        (PASSED, UNSUPPORTED, "regressed", False, False),
        (PASSED, None, "regressed", False, False),
        (KNOWN, NOT_RUN, "regressed", False, False),
        (FAILED, OTHERWISE, "regressed", False, False),
        (FAILED, FAILED, "same", True, False),
        (KNOWN, KNOWN, "same", True, False),
        (KNOWN, FAILED, "same", True, False),
        (BROKE, BROKE, "regressed", False, False),
        (BROKE, PASSED, "fixed", False, False),
        (FAILED, PASSED, "fixed", True, True),
        (KNOWN, PASSED, "fixed", True, True),
        (None, PASSED, "new", True, True),
        (None, FAILED, "new", False, False),
        (NOT_RUN, FAILED, "new", False, False),
        (UNSUPPORTED, KNOWN, "new", True, False),
        (NOT_RUN, UNSUPPORTED, "same", True, True),
    ],
)
def test_each_pair_of_outcomes(tmp_path, old, new, change, safe, safe_if_strict):
    verdict, result = judge(tmp_path, old, new)

    assert (result.change, verdict.safe) == (change, safe)
    assert judge(tmp_path, old, new, strict=True)[0].safe == safe_if_strict
    assert bool(verdict.fixed) == (change == "fixed")


@pytest.mark.parametrize(
    "selected",
    [
        Selected(only=["protocol"]),
        Selected(rules=["protocol.live"]),
        Selected(deselected={"tensors.a"}),
    ],
)
def test_a_deselected_check_is_not_missed(tmp_path, selected):
    verdict, _ = conclude(side("a", tmp_path, [PASSED]), side("b", tmp_path, [], selected))

    assert verdict.safe
    assert any("selected checks only" in line for line in verdict.holds_for)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ({"device": "gpu"}, {}, "The baseline ran on a GPU"),
        ({"stack": {"backends": "a b"}}, {"stack": {"backends": "a c"}}, "backend b is gone"),
        ({"finished": False}, {}, "did not finish"),
        ({}, {"version": None}, "did not start"),
    ],
)
def test_a_side_as_a_whole_can_block(tmp_path, old, new, says):
    verdict, _ = conclude(side("a", tmp_path, [], **old), side("b", tmp_path, [], **new))

    [reason] = [*verdict.errors, *(each.text for each in verdict.blocking)]
    assert (verdict.safe, says in reason) == (False, True)


def test_the_verdict_names_the_gpu_and_hosted_backends(tmp_path):
    facts = {"device": "gpu", "stack": {"gpu": "L4", "driver": "550"}}

    verdict, _ = conclude(
        side("a", tmp_path, []), side("b", tmp_path, [check(hosted=True)], **facts)
    )

    assert verdict.holds_for[0] == "The GPU L4, with driver 550."
    assert "native ones went untested" in verdict.holds_for[1]
    assert "device: cpu to gpu" in verdict.stack_changes


@pytest.mark.parametrize(
    ("entry", "covers"),
    [
        ({"rule": "tensors.a"}, True),
        ({"rule": "tensors.*", "model": "m"}, True),
        ({"rule": "tensors.a:x[::2]"}, True),
        ({"model": "m"}, True),
        ({"rule": "tensors.a", "model": "other"}, False),
        ({"rule": "tensors.a:other"}, False),
    ],
)
def test_an_acceptance_covers_just_what_it_names(tmp_path, entry, covers):
    old, new = (
        each.model_copy(update={"model": "m", "case": "x[::2]"}) for each in (PASSED, KNOWN)
    )

    verdict, result = judge(tmp_path, old, new, accept=[{**entry, "reason": "known to us"}])

    assert (verdict.safe, result.change) == (covers, "regressed")
    assert any("matches nothing" in each for each in verdict.warnings) != covers


def test_a_broken_set_up_cannot_be_accepted(tmp_path):
    assert not judge(tmp_path, PASSED, BROKE, accept=[{"rule": "tensors.a", "reason": "r"}])[0].safe


@pytest.mark.parametrize(
    "entry",
    [{"rule": "tensors.a"}, {"rule": "tensors.a", "reason": " "}, {"rule": "*", "reason": "r"}],
)
def test_an_acceptance_needs_a_reason_and_a_subject(tmp_path, entry):
    with pytest.raises(BadInput, match="accept"):
        validate_settings({"accept": [entry]}, tmp_path, "settings")


def test_a_model_that_is_not_compared_blocks_unless_it_is_waived(tmp_path):
    silent = check("failed", "HTTP 500", "model.outputs", case="m", model="m")
    waiver = {"m": {"waive": {"model.outputs": "needs a licence"}}}

    blocked, waived = (judge(tmp_path, silent, silent, models=each)[0] for each in ({}, waiver))

    assert blocked.headline.startswith("0 of 1 models compared. BLOCKED")
    assert waived.headline.startswith("0 of 1 models compared. SAFE")
    assert waived.accepted[0].reason == "needs a licence"


@pytest.mark.parametrize(
    ("old", "new", "limits", "blocked_by", "warned"),
    [
        ({"device": "gpu"}, {}, {}, ["gate.device"], False),
        ({"latency_seconds": 0.01}, {"latency_seconds": 0.05}, {}, [], True),
        ({"latency_seconds": 0.01}, {"latency_seconds": 0.05}, {"latency": 9}, [], True),
        (
            {"latency_seconds": 0.01},
            {"latency_seconds": 0.014},
            {"latency": 1.2},
            ["gate.latency"],
            False,
        ),
        ({"latency_seconds": 1e-4}, {"latency_seconds": 1e-3}, {}, [], False),
        (
            {"latency_seconds": 1e-4},
            {"latency_seconds": 1e-3},
            {"latency": 1.2},
            ["gate.latency"],
            False,
        ),
        ({"load_seconds": 0.2}, {"load_seconds": 0.9}, {"load": 2}, [], True),
        (
            {"latency_seconds": 0.01, "latency_spread": 0.02},
            {"latency_seconds": 0.05},
            {},
            [],
            False,
        ),
        ({"load_seconds": 2}, {"load_seconds": 9}, {"load": 2}, ["gate.load"], False),
        (
            {"load_seconds": 9, "load_was_shared": True},
            {"load_seconds": 9},
            {"load": 2},
            ["gate.load"],
            False,
        ),
        ({"load_seconds": 2, "load_was_shared": True}, {"load_seconds": 9}, {}, [], True),
        ({"memory_bytes": 10**8}, {"memory_bytes": 10**9}, {}, [], True),
        ({}, {}, {"memory": 2}, ["gate.memory"], False),
    ],
)
def test_costs_block_only_past_the_users_limit(tmp_path, old, new, limits, blocked_by, warned):
    sides = (answers(tmp_path, VALUES, **figures) for figures in (old, new))

    verdict, _ = judge(tmp_path, *sides, max_ratio=limits)

    assert ([each.rule for each in verdict.blocking], bool(verdict.warnings)) == (
        blocked_by,
        warned,
    )


@pytest.mark.parametrize(
    ("new", "says"),
    [
        ({"declared_inputs": {}}, "The input x is gone"),
        ({"declared_inputs": {"x": "FP16 [4]"}}, "x was FP32 [4], and is FP16 [4]"),
        ({"declared_inputs": {"x": "FP32 [4]", "z": "BOOL [1]"}}, "z is now required"),
        ({"max_batch": 2}, "The largest batch was 8, and is 2"),
        ({"declared_outputs": {"more": "FP32 [1]"}, "max_batch": 16}, None),
    ],
)
def test_a_signature_may_only_grow(tmp_path, new, says):
    old = {"declared_inputs": {"x": "FP32 [4]"}, "max_batch": 8}

    verdict, result = judge(
        tmp_path, *(answers(tmp_path, VALUES, **each) for each in (old, old | new))
    )

    assert verdict.safe == (says is None)
    assert (says or "As on the baseline") in result.message


def test_the_facts_say_what_changed_between_releases():
    changes = server_kind("triton").changes_between

    assert "The image no longer has the tensorflow backend." in changes("2.55.0", "2.56.0")
    assert "The image's Python goes from 3.10 to 3.12." in changes("2.51.0", "2.52.0")
    assert any("No longer so" in line and "64 MiB" in line for line in changes("2.59.0", "2.58.0"))
    assert changes("2.51.0", "2.51.0") == []
