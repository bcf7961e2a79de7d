"""Each rule of the OpenAI-style API fails in a real run, with a faulty proxy before the server."""

import pytest

from pytest_servecheck.core.rule import TEXT_API
from pytest_servecheck.harness.suite import check_files
from tests.faults.inner_run import ENVIRONMENT
from tests.running import run_servecheck, write_files
from tests.servers.text.faults import FAULTS
from tests.servers.text.support import LLAMA_CPP, OLLAMA, write_models

SETTINGS = """
[tool.servecheck.models.chat]
reference = "truth.py:count"
stress = { callers = 8, max-first-token = "40ms" }
"""
TRUTH = """
from pytest_servecheck.model_zoo.scripted_llama.vocabulary import prompt_tokens

def count(request):
    return {"prompt_tokens": prompt_tokens(request["messages"])}
"""
# No proxy can trip these. test_suite.py damages files and plants a leak, and test_gate.py slows a
# candidate down.
TRIPPED_ELSEWHERE = {"model.files", "model.leak", "model.speed"}


@pytest.mark.slow
@pytest.mark.parametrize("target", [LLAMA_CPP, OLLAMA])
def test_each_planted_fault_fails_its_check(tmp_path, target):
    server = target.partition("+")[0]
    write_models(tmp_path / "models", server)
    write_files(tmp_path, {"pyproject.toml": SETTINGS, "truth.py": TRUTH})
    options = (
        "-p",
        "tests.servers.text.planting",
        "--servecheck-models=models",
        "--servecheck-stress=0.2",
    )
    selection = [f"--servecheck-rule={check}" for check in FAULTS[server]]

    run = run_servecheck(
        tmp_path, f"--servecheck-target={target}", *options, *selection, env=ENVIRONMENT
    )

    misses = [
        f"{check}: expected {symptom!r}, and it ended as {result['outcome']}\n{result['message']}"
        for check, (symptom, _) in FAULTS[server].items()
        if ((result := run.result(check))["outcome"], result["symptom"]) != ("failed", symptom)
    ]
    assert not misses, "\n\n".join(misses)


def test_no_rule_is_left_out():
    rules = {r.id for file in check_files() for r in file.rules.values() if r.api == TEXT_API}
    planted = {check.partition(":")[0] for faults in FAULTS.values() for check in faults}

    assert planted == rules - TRIPPED_ELSEWHERE
    assert len({rule for rule in planted if not rule.startswith("model.")}) >= 40
