"""Gates on SmolLM2-135M-Instruct and all-MiniLM-L6-v2.

SERVECHECK_TEXT_MODELS names a folder with smol.gguf and the Hugging Face folder minilm, as
docs/contributing/development.md makes it.
"""

import os
from pathlib import Path

import pytest

from tests.running import SERVECHECK, run_command, run_servecheck, write_files
from tests.servers.text.support import rewrite_gguf

MODELS = Path(os.environ.get("SERVECHECK_TEXT_MODELS", "")).resolve()
pytestmark = [
    pytest.mark.matrix,
    pytest.mark.skipif(not (MODELS / "smol.gguf").exists(), reason="set SERVECHECK_TEXT_MODELS"),
]
OUTPUTS = "--servecheck-rule=model.outputs"
RELEASE, LATER = "ollama+local:0.13.0", "ollama+local:0.24.0"
CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
CHATML += "<|im_start|>assistant\n"
ANOTHER = "{{ range .Messages }}### {{ .Role }}:\n{{ .Content }}\n\n{{ end }}### assistant:\n"


def run_smol(folder, *options, template=CHATML, weights=MODELS / "smol.gguf", slots=4):
    modelfile = f'FROM {weights}\nPARAMETER num_thread 1\nTEMPLATE """{template}"""\n'
    settings = f'[tool.servecheck]\nenv = {{ OLLAMA_NUM_PARALLEL = "{slots}" }}\n'
    write_files(folder, {"smol.Modelfile": modelfile, "pyproject.toml": settings})
    return run_servecheck(folder, "--servecheck-models=smol.Modelfile", *options, report="report")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """With one slot, so that its noise holds nothing of a batch."""
    folder = tmp_path_factory.mktemp("baseline")
    run = run_smol(folder, f"--servecheck-target={RELEASE}", "--servecheck-only=model", slots=1)
    assert run.exit_code == 0, run
    return folder / "report"


def gate(folder, baseline, target=RELEASE, **changes):
    sides = (f"--servecheck-baseline={baseline}", f"--servecheck-target={target}")
    run = run_smol(folder, *sides, OUTPUTS, **changes)
    print(run.result("model.outputs:smol", target)["by_request"]["measures"])
    return run, run.report["verdicts"][0]


@pytest.mark.parametrize("target", [RELEASE, LATER], ids=["batching", "release"])
def test_a_harmless_change_is_safe(tmp_path, baseline, target):
    run, verdict = gate(tmp_path, baseline, target)

    assert (run.exit_code, verdict["safe"], verdict["models_compared"]) == (0, True, 1), run


@pytest.mark.parametrize(
    ("template", "metadata", "says"),
    [
        (CHATML, {"tokenizer.ggml.add_bos_token": True}, "a second BOS"),
        (ANOTHER, {}, "the chat template"),
        (CHATML, {"llama.rope.freq_base": 10_000.0}, "llama.rope.freq_base from 100000.0 to 10000"),
    ],
    ids=["doubled-bos", "another-template", "rope-base"],
)
def test_a_fault_blocks(tmp_path, baseline, template, metadata, says):
    weights = rewrite_gguf(MODELS / "smol.gguf", tmp_path / "smol.gguf", metadata)

    run, verdict = gate(tmp_path, baseline, template=template, weights=weights)

    assert (run.exit_code, verdict["safe"]) == (1, False), run
    assert says in verdict["blocking"][0]["text"]


def test_bisect_finds_the_release_that_broke_minilm(tmp_path):
    ends = ("--good=ollama+local:0.13.0", "--bad=ollama+local:0.15.1")
    options = (f"--models={MODELS / 'minilm'}", "--rule=model.outputs")

    run = run_command(tmp_path, [*SERVECHECK, "bisect", *ends, *options])

    assert "First bad ollama+local:0.13.5" in run.output, run
    assert "the tokenisation changed" in run.output
