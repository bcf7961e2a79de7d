"""The whole suite on the real servers, alone and beside Triton."""

import re

import pytest

from pytest_servecheck.servers.base import server_kind
from tests.images import PACKAGED
from tests.launchers.places import containers_of, run_name
from tests.running import run_servecheck, selector_of, write_files
from tests.servers.packaged.repositories import (
    KSERVE,
    MLSERVER,
    SOUND_FOR_KSERVE,
    SOUND_FOR_MLSERVER,
)

pytestmark = pytest.mark.slow

TRITON = "triton+local:2.51"
# Beyond those that both have.
AREAS = {"mlserver": ("batching", "lifecycle"), "kserve": ()}


@pytest.mark.parametrize(
    "target",
    [
        MLSERVER,
        KSERVE,
        pytest.param("mlserver+local:1.6.1", marks=pytest.mark.matrix),
        pytest.param("kserve+local:0.20.0", marks=pytest.mark.matrix),
    ],
)
def test_a_release_passes_but_for_its_known_defects(tmp_path, target):
    options = (f"--servecheck-target={target}", "--servecheck-gpu=off")

    run = run_servecheck(tmp_path, *options, report="report", timeout_s=1200)

    assert run.exit_code == 0, run
    exercised = [result for result in run.results if result["exercised"]]
    assert len(exercised) >= 200
    areas = {result["rule"].partition(".")[0] for result in exercised}
    assert areas >= {"protocol", "tensors", "loading", *AREAS[target.partition("+")[0]]}
    assert "not-run" not in run.outcomes().values(), run
    # No entry is idle: each that was measured on this release has been met.
    name, version = target.partition("+")[0], target.partition(":")[2]
    listed = [each for each in server_kind(name).defects() if each.was_measured_on(version, "cpu")]
    met = {(result["rule"], result["defect"]) for result in run.results}
    assert {(each.rule, each.summary) for each in listed} <= met
    # What is unsupported starts no server.
    assert len(list((tmp_path / "report/logs").glob("*.log"))) <= 14


def test_one_command_compares_three_servers(tmp_path):
    rules = ("server-live", "model-metadata:http", "invalid-json:cut-off", "named-version:grpc-raw")
    options = [
        *(f"--servecheck-target={target}" for target in (TRITON, MLSERVER, KSERVE)),
        *(f"--servecheck-rule=protocol.{rule}" for rule in rules),
    ]

    run = run_servecheck(tmp_path, "--servecheck-gpu=off", *options)

    assert run.exit_code == 0, run
    table = run.output.partition("Rules on which the targets differ:\n")[2].partition("\nServer")[0]
    assert [re.split(r"  +", line.strip()) for line in table.splitlines()] == [
        [TRITON, MLSERVER, KSERVE],
        ["protocol.model-metadata", "1 passed", "1 passed", "1 known"],
        ["protocol.invalid-json", "1 known", "1 passed", "1 passed"],
        ["1 rule ran on every target, with the same outcomes."],
        [f"1 rule ran on only {TRITON}, {MLSERVER}, with the same outcomes."],
    ]


@pytest.mark.docker
@pytest.mark.matrix
@pytest.mark.parametrize("name", PACKAGED)
def test_a_container_serves_the_zoo_and_the_users_models(tmp_path, name):
    image, release = PACKAGED[name]
    write_files(tmp_path / "models", SOUND_FOR_MLSERVER if name == "mlserver" else SOUND_FOR_KSERVE)
    write_files(
        tmp_path, {"pyproject.toml": f'[tool.servecheck]\nimage = "{image}"\nmemory = "2g"'}
    )
    rules = ("protocol.malformed-json-data", "tensors.limits", "model.answers:prices")
    options = [f"--servecheck-rule={rule}" for rule in (*rules, "loading.sklearn-answers")]

    run = run_servecheck(
        tmp_path, f"--servecheck-target={name}:{release}", "--servecheck-models=models", *options
    )

    assert run.exit_code == 0, run
    outcomes = {selector_of(each): each["outcome"] for each in run.results if each["exercised"]}
    assert len(outcomes) >= 40
    assert outcomes["loading.sklearn-answers:grpc-raw"] == "passed"
    assert outcomes["protocol.malformed-json-data:too-few"] == "known"
    assert outcomes["model.answers:prices"] == "passed"
    assert run.report["targets"][0]["stack"]["image"].startswith(image)
    assert not containers_of(run_name(run))
