"""Gates between real servers, with the zoo's two models as a user's."""

import json

import pytest

from pytest_servecheck.model_zoo.scripted_llama.vocabulary import TEMPLATE
from tests.running import SERVECHECK, run_command, run_servecheck, write_files
from tests.servers.text.support import LLAMA_CPP, rewrite_gguf, write_models

GOOD, BAD = "ollama+local:0.13.0", "ollama+local:0.13.5"
MODEL_OUTPUTS = ("--servecheck-models=models", "--servecheck-rule=model.outputs")
LOG = [
    {"messages": [{"role": "user", "content": "\u03b1, says Mrs Quimby"}], "stream": True},
    {"custom_id": "7", "body": {"prompt": "\u03b2", "max_tokens": 3}},
]


@pytest.mark.slow
def test_the_upgrade_that_broke_tokenisation_blocks(tmp_path):
    write_models(tmp_path / "models", "ollama")
    sides = (f"--servecheck-baseline={GOOD}", f"--servecheck-target={BAD}")

    run = run_servecheck(
        tmp_path, *sides, *MODEL_OUTPUTS, "--servecheck-rule=embeddings.tokenisation"
    )

    [verdict] = run.report["verdicts"]
    blocking = {f"{each['rule']}:{each['case']}": each["text"] for each in verdict["blocking"]}
    assert (run.exit_code, verdict["models_compared"]) == (1, 2), run
    assert "tokenisation" in blocking["embeddings.tokenisation:accents"]
    assert "the tokenisation changed" in blocking["model.outputs:embed"]
    assert not {"embeddings.tokenisation:plain", "model.outputs:chat"} & blocking.keys()


@pytest.mark.slow
def test_a_stored_baseline_with_private_and_public_samples(tmp_path):
    """The generator gets a second BOS. The embedder stays, and its samples are private."""
    file = write_models(tmp_path / "models") / "chat/model.gguf"
    settings = f"""
        [tool.servecheck]
        target = "{LLAMA_CPP}"
        models.chat.samples = "log.jsonl"
        models.embed = {{ samples = "texts.txt", private = true }}
    """
    samples = {"log.jsonl": "\n".join(map(json.dumps, LOG)), "texts.txt": "a secret fox\n"}
    write_files(tmp_path, {"pyproject.toml": settings, **samples})
    assert run_servecheck(tmp_path, *MODEL_OUTPUTS, report="old").exit_code == 0
    changes = {"tokenizer.chat_template": "{{ '<s>' }}" + TEMPLATE}
    rewrite_gguf(file, tmp_path / "new.gguf", changes).replace(file)

    run = run_servecheck(tmp_path, *MODEL_OUTPUTS, "--servecheck-baseline=old", report="new")

    blocking = {each["case"]: each["text"] for each in run.report["verdicts"][0]["blocking"]}
    # The bare prompt has no template.
    assert "prompt tokens changed in 17 of 18 requests" in blocking["chat"]
    assert "tokenizer.chat_template" in blocking["chat"]
    assert "private = true" in blocking["embed"]
    assert len(list((tmp_path / "old/recordings").iterdir())) == 2
    again = run_command(tmp_path, [*SERVECHECK, "compare", "old", "new"])
    assert "changed in 17 of 18 requests" in again.output, again


@pytest.mark.matrix
def test_a_slower_candidate_blocks(tmp_path):
    """With no cache and two tokens at a time, it takes several times as long over each prompt."""
    settings = f"""
        [tool.servecheck]
        baseline = "{LLAMA_CPP}"
        arguments = ["--threads", "1"]
        [tool.servecheck.targets.slow]
        spec = "{LLAMA_CPP}"
        arguments = ["-t", "1", "-np", "1", "-ub", "2", "--no-cache-prompt"]
    """
    write_files(tmp_path, {"pyproject.toml": settings})
    model = write_models(tmp_path / "models") / "chat"
    options = ("--servecheck-only=model", f"--servecheck-models={model}", "--servecheck-stress=1")

    run = run_servecheck(tmp_path, *options)

    assert [each["rule"] for each in run.report["verdicts"][0]["blocking"]] == ["model.speed"], run
    assert run.result("model.stress", "slow")["stress"]["first_token_p95"] > 0


@pytest.mark.matrix
def test_bisect_finds_the_first_bad_release(tmp_path):
    ends = ("--good=ollama+local:0.12.9", "--bad=ollama+local:0.15.1")

    run = run_command(tmp_path, [*SERVECHECK, "bisect", *ends, "--rule=embeddings.tokenisation"])

    assert f"First bad {BAD}" in run.output, run
