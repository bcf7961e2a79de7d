"""The zoo's text models under load on a real server."""

import pytest

from tests.plugin.test_own_tests import EXAMPLE
from tests.running import run_servecheck, write_files
from tests.servers.text.support import LLAMA_CPP, write_models

pytestmark = pytest.mark.slow

# With each reading, the generator's server seems to have taken more than any machine has.
RUNAWAY = """
import itertools
from pytest_servecheck.harness import stress_run

real, readings = stress_run._watch_memory, itertools.count(1)

def watch(server, settings):
    memory = real(server, settings)
    if settings.max_first_token:
        memory.readers = {"host": lambda: next(readings) * 2**42}
    return memory

stress_run._watch_memory = watch
"""
OWN_TESTS = """
import pytest
from pytest_servecheck import CheckFailed

def test_one_refused_body_gives_no_figures(servecheck_serve):
    with pytest.raises(CheckFailed, match="requests failed"):
        servecheck_serve("models/chat").stress([{"prompt": "?"}, {"messages": 7}], seconds=0.1)

def test_embeddings(servecheck_serve):
    load = servecheck_serve("embed").stress([{"input": "fox"}], seconds=0, requests=30)
    assert (load.requests, load.errors, load.first_token_p95) == (30, 0, None)
"""
SETTINGS = """
[tool.servecheck.models]
chat.stress.max-first-token = "60s"
embed.stress = { max-p50 = "60s", max-leak = "1MB" }
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    files = {"conftest.py": RUNAWAY, "pyproject.toml": SETTINGS}
    files["test_chat.py"] = EXAMPLE["test_chat.py"] + OWN_TESTS
    folder = write_files(tmp_path_factory.mktemp("load"), files)
    write_models(folder / "models")
    rules = (f"--servecheck-rule=model.{each}" for each in ("stress", "limits", "leak"))
    options = ("--servecheck-models=models", "--servecheck-stress=0.5")
    return run_servecheck(folder, f"--servecheck-target={LLAMA_CPP}", *options, *rules)


def test_traffic_that_was_cut_short_meets_no_limit(run):
    result = run.result("model.limits:chat")

    assert (result["outcome"], result["symptom"]) == ("failed", "not measured"), run


def test_one_load_serves_the_three_checks(run):
    stress, limits, leak = (run.result(f"model.{n}:embed") for n in ("stress", "limits", "leak"))

    assert {each["outcome"] for each in (stress, limits, leak)} == {"passed"}, run
    assert stress["requests"]["under load"] > stress["stress"]["requests"] >= 20
    assert not limits.get("requests")
    assert limits["message"] == stress["message"]
    assert leak["memory"][0]["points"][-1][0] == sum(
        each.get("requests", {}).get("under load", 0) for each in (stress, leak)
    )


def test_a_users_own_loads_pass(run):
    assert "test_chat.py ..." in run.output, run
