"""The exchanges of a real tensorflow_model_server, played through our clients and checks."""

import pytest

from pytest_servecheck.harness.suite import all_rules
from pytest_servecheck.protocols.tfserving.service import API
from pytest_servecheck.servers.base import Applicability, server_kind
from tests.servers.tfserving.faults import FAULTS
from tests.servers.tfserving.running import run_on_tape
from tests.servers.tfserving.tape import NOT_RECORDED

KIND = server_kind("tfserving")
OWN_RULES = {rule.id for rule in all_rules() if rule.api == API}
# The recorded build has no TF Text, so this is `unsupported` on it.
NEVER_EXERCISED = {"ops.text-linked-in"}
NEED_GRPC = {
    "protocol.malformed-tensor-proto",
    "loading.config-reload",
    "loading.reload-without-version",
}
WAYS = [
    pytest.param(False, id="rest"),
    pytest.param(True, id="grpc-too", marks=pytest.mark.frameworks),
]


def replay(folder, mode, with_grpc, *arguments):
    if with_grpc:
        pytest.importorskip("tensorflow_serving")
    return run_on_tape(folder, mode, *arguments, *([] if with_grpc else ["--without-grpc"]))


@pytest.mark.parametrize("with_grpc", WAYS)
def test_the_recorded_server_passes(tmp_path, with_grpc):
    run = replay(tmp_path, "replay", with_grpc)

    assert run.exit_code == 0, run
    assert run.report["targets"][0]["version"] == "2.19.1"
    by_rule = {outcome: set() for outcome in ("passed", "known", "not-run", "unsupported")}
    for result in run.results:
        by_rule[result["outcome"]].add(result["rule"])
    exercised = by_rule["passed"] | by_rule["known"]
    left_out = set() if with_grpc else NEED_GRPC
    assert OWN_RULES - exercised == NEVER_EXERCISED | left_out, run
    unseen = {"tensors.round-trip", *left_out, *([] if with_grpc else ["batching.zero-rows"])}
    assert by_rule["known"] == {each.rule for each in KIND.defects()} - unseen
    # A shared check that has changed since the recording does not run. Most must.
    assert len(exercised & KIND.adopts.keys()) >= 0.6 * len(KIND.adopts), run
    on_grpc = [each for each in run.results if "grpc" in each["case"]]
    assert len(on_grpc) > 100
    if with_grpc:
        assert sum(each["outcome"] == "passed" for each in on_grpc) > 80, run
        # REST cannot ask afterwards whether this model still answers.
        assert run.result("tensors.out-of-range:UINT16-grpc-typed")["outcome"] == "known"
    else:
        assert {each["outcome"] for each in on_grpc} == {"not-run"}
        assert all("pytest-servecheck[tfserving]" in each["message"] for each in on_grpc)


@pytest.mark.parametrize("with_grpc", WAYS)
def test_each_planted_fault_fails_its_check(tmp_path, with_grpc):
    faults = {check: fault for check, fault in FAULTS.items() if fault.needs_grpc == with_grpc}

    run = replay(tmp_path, "faults", with_grpc, *(f"--servecheck-rule={each}" for each in faults))

    ends = {check: (run.result(check)["outcome"], run.result(check)["symptom"]) for check in faults}
    assert ends == {check: ("failed", fault.symptom) for check, fault in faults.items()}, run
    assert NOT_RECORDED not in run.output


def test_each_rule_has_a_planted_fault_or_a_real_defect():
    tripped = {check.partition(":")[0] for check in FAULTS} | {each.rule for each in KIND.defects()}

    assert sorted(OWN_RULES - tripped) == []


def test_adopted_rules_and_those_of_defects_exist():
    shared = {rule.id for rule in all_rules() if rule.api != API}

    assert KIND.adopts.keys() <= shared
    assert {each.rule for each in KIND.defects()} <= OWN_RULES | KIND.adopts.keys()


def test_other_servers_get_none_of_its_rules():
    triton = server_kind("triton")

    own = [rule for rule in all_rules() if rule.api == API]

    assert set(map(triton.applicability, own)) == {Applicability.FOREIGN}


@pytest.mark.parametrize("server_says", ["2.40.0", "0.0.0+nightly.sha.9d981c5"])
def test_a_later_release_inherits_the_known_defects(tmp_path, server_says):
    banner = f"TensorFlow ModelServer: {server_says}\nTensorFlow Library: 2.40.0\n"
    check = "protocol.label-status:http"

    run = replay(tmp_path, "replay", False, f"--banner={banner}", f"--servecheck-rule={check}")

    assert (run.exit_code, run.result(check)["outcome"]) == (0, "known"), run
    assert run.report["targets"][0]["version"] == "2.40.0"
