"""Users' models on the real server, as in test_live.py."""

import shutil

import pytest

from tests.running import PROJECT, run_servecheck, write_files
from tests.servers.tfserving.graphs import identity_graph
from tests.servers.tfserving.running import (
    IMAGE,
    SPEC,
    TEXT_CLASSIFIER,
    needs_a_server,
    write_models,
)

pytestmark = needs_a_server
EXPORTS = PROJECT / "tests/user_models/cases/saved-models"
GATE = (f"--servecheck-baseline={SPEC}", "--servecheck-baseline-models=old")


def check(folder, rules, *arguments, settings="", **exports):
    for place, name in exports.items():
        shutil.copytree(EXPORTS / name, folder / place / "m/1")
    write_files(folder, {"pyproject.toml": f'[tool.servecheck]\nmemory = "3g"\n{settings}'})
    return run_servecheck(
        folder,
        *(f"--servecheck-target={SPEC}", "--servecheck-models=new", "--servecheck-gpu=off"),
        *(f"--servecheck-rule=model.{rule}" for rule in rules),
        *arguments,
    )


def blocking(run):
    (verdict,) = run.report["verdicts"]
    return " ".join(each["text"] for each in verdict["blocking"])


def test_ids_that_travel_as_floats_show_a_shuffled_embedding(tmp_path):
    run = check(tmp_path, ["outputs"], *GATE, old="tokens-old", new="tokens-new")

    assert (run.exit_code, "drifted" in blocking(run)) == (1, True), run


def test_a_hidden_batch_is_the_only_failure_under_batching(tmp_path):
    settings = 'arguments = ["--enable_batching"]\nrequest-timeout = 15'

    run = check(tmp_path, ["hidden-batch", "edge-inputs"], settings=settings, new="hidden1")

    assert "fixes the batch at 1" in run.result("model.hidden-batch:m")["message"], run
    assert run.result("model.hidden-batch:m")["outcome"] == "failed"
    assert run.result("model.edge-inputs:m")["outcome"] == "passed", run


def test_each_signature_that_parses_examples_gets_them(tmp_path):
    run = check(tmp_path, ["answers", "other-signatures"], new="example")

    assert list(run.outcomes().values()) == ["passed", "passed"], run


def test_request_bodies_serve_as_samples(tmp_path):
    write_models(tmp_path / "new", m=TEXT_CLASSIFIER)
    row, other = TEXT_CLASSIFIER.sample["tokens"][:2].tolist()
    bodies = {
        "a.json": f'{{"instances": [{row}]}}',
        "b.json": f'{{"inputs": {{"tokens": [{other}]}}}}',
    }

    run = check(
        write_files(tmp_path, bodies), ["answers"], settings=f"models.m.samples = {[*bodies]}"
    )

    assert run.exit_code == 0, run
    assert run.result("model.answers:m")["message"].count("tokens [1, 50]") == 2, run


@pytest.mark.parametrize("old", ["serving_default", "predict"])
def test_a_gate_blocks_on_a_signature_that_was_renamed(tmp_path, old):
    names = {"old": old, "new": "score"}
    graphs = {f"{k}/m/1/saved_model.pb": identity_graph(signature=v) for k, v in names.items()}

    run = check(write_files(tmp_path, graphs), ["outputs"], *GATE)

    assert (run.exit_code, "signature_name" in blocking(run)) == (1, True), run


def test_a_pinned_op_gets_the_cpu_only_from_a_build_for_gpus(tmp_path):
    write_files(tmp_path, {"new/m/1/saved_model.pb": identity_graph("/device:GPU:0")})

    result = check(tmp_path, ["answers"]).result("model.answers:m")

    if SPEC.endswith(f":{IMAGE}") and IMAGE.endswith("-gpu"):
        assert (result["outcome"], result["moved_to_cpu"]) == ("passed", ["m"])
    else:
        assert (result["outcome"], "pins the op y" in result["message"]) == ("failed", True)
