"""No secret reaches the terminal, a log or a report, whatever a model or a test does with it."""

from pathlib import Path

import pytest

from pytest_servecheck.core.waiting import wait_until
from tests.images import IMAGE
from tests.made_up import KEY_LINES, PEM, made_up, pieces_in
from tests.running import SERVECHECK, run_command, run_servecheck, write_files
from tests.user_models.writing import assert_fails_once, check_models, model, write_project

TEST_IMAGE = IMAGE.format(release="24.10")
LITERAL, OF_A_TEST = made_up(24), made_up(30)
SECRETS = {"LONG_TOKEN": made_up(900), "HF_TOKEN": f"hf_{made_up(34)}", "SERVICE_KEY": PEM}
ORDINARY = {"TOKENIZERS_PARALLELISM": "false", "NEEDS": "server", "DB_PASSWORD": "python"}
SETTINGS = f"""
[tool.servecheck.env]
SERVICE_KEY = "${{SERVICE_KEY}}"
LONG_TOKEN = "${{LONG_TOKEN}}"
NEEDS = "${{NEEDS}}"
STORE_PASSWORD = "{LITERAL}"
"""
EACH = f"[os.environ[name] for name in {[*SECRETS, 'STORE_PASSWORD']}]"
PRINTS = f"for each in {EACH}: print(each, repr(each), each[:20], flush=True)"
ANSWERS = 'return {"y": np.array([os.environ["HF_TOKEN"]], dtype=object)}'
TEXT = {"outputs": ("y STRING [1]",), "batch": 0}
OWN_TESTS = f"""
import logging, os, warnings
import pytest

def test_fails(record_property):
    token = os.environ["LONG_TOKEN"]
    print(os.environ["SERVICE_KEY"])
    logging.error(token)
    warnings.warn(token)
    record_property("token", token)
    assert os.environ["HF_TOKEN"] == "another"

def test_skips():
    pytest.skip(os.environ["HF_TOKEN"])

@pytest.fixture
def set_by_a_fixture(monkeypatch):
    monkeypatch.setenv("OWN_TOKEN", "{OF_A_TEST}")

def test_with_its_own(set_by_a_fixture):
    raise ValueError(os.environ["OWN_TOKEN"])

def test_sees_what_the_server_wrote(servecheck_server):
    servecheck_server.load("models/prints")
    assert os.environ["HF_TOKEN"] in servecheck_server.log()
"""


def leaks(run, *folders):
    files = (each for folder in folders for each in folder.rglob("*") if each.is_file())
    texts = [("terminal", run.output), *((f.name, f.read_text("utf-8", "replace")) for f in files)]
    secrets = [SECRETS["LONG_TOKEN"], SECRETS["HF_TOKEN"], *KEY_LINES, LITERAL, OF_A_TEST]
    return {name for name, text in texts for secret in secrets if pieces_in(text, secret)}


@pytest.fixture
def env(tmp_path_factory):
    return {**SECRETS, **ORDINARY, "TMPDIR": tmp_path_factory.mktemp("t")}


@pytest.mark.parametrize(
    "target",
    ["triton+local:2.51", pytest.param(f"triton+image:{TEST_IMAGE}", marks=pytest.mark.docker)],
    ids=["process", "container"],
)
def test_what_models_raise_and_print_is_masked_and_still_diagnosed(tmp_path, env, target):
    models = {
        "at_load": model(at_load=f'raise RuntimeError("401 with " + " ".join({EACH}))'),
        "in_request": model(f"raise ValueError({EACH})", at_load=PRINTS),
        "imports": model(at_load=f"{PRINTS}\nimport absent_package"),
    }
    # A container inherits nothing.
    passed_on = 'HF_TOKEN = "${HF_TOKEN}"' if "image" in target else ""
    write_project(tmp_path, models, SETTINGS + passed_on)
    rules = ("--servecheck-rule=model.loads", "--servecheck-rule=model.answers")
    options = (f"--servecheck-target={target}", "-rA", "--junitxml=out/junit.xml")

    run = check_models(tmp_path, *rules, *options, env=env, report="out")

    assert leaks(run, tmp_path / "out", env["TMPDIR"]) == set()
    assert_fails_once(run, "at_load", "loads", "RuntimeError: 401 with *** *** ***")
    assert_fails_once(run, "in_request", "answers", "ValueError: ['***', '***'")
    assert_fails_once(run, "imports", "loads", "absent_package", "Fix ")
    for logs in (tmp_path / "out/logs", *env["TMPDIR"].glob("*/logs")):
        text = "".join(each.read_text() for each in logs.iterdir())
        assert all(word in text for word in ("*** '***' ***", "python", "server"))


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_what_pytest_shows_of_the_users_tests_is_masked(tmp_path, env, workers):
    write_project(tmp_path, {"prints": model(at_load=PRINTS)}, SETTINGS, {"test_own.py": OWN_TESTS})
    junit = ("--junitxml=out/junit.xml", "-o", "junit_logging=all")
    options = (workers, "-k", "test_own", "-l", "-rA", "--log-cli-level=INFO", *junit)
    options += ("--log-file=out/own.log",)

    run = run_servecheck(tmp_path, *options, env=env, report="out")

    assert leaks(run, tmp_path / "out", env["TMPDIR"]) == set()
    assert "2 failed, 1 passed, 1 skipped" in run.output, run
    assert "test_with_its_own - ValueError: ***" in run.output
    assert " ***" in (tmp_path / "out/own.log").read_text()


def test_an_answer_that_holds_a_secret_is_gated_without_showing_it(tmp_path, env):
    write_project(tmp_path, {"same": model(ANSWERS, **TEXT), "changes": model(ANSWERS, **TEXT)})
    rule = "--servecheck-rule=model.outputs"
    old = check_models(tmp_path, rule, env=env, report="old")
    changed = model(ANSWERS.replace("HF_TOKEN", "LONG_TOKEN"), **TEXT)
    write_project(tmp_path, {"changes": changed})

    new = check_models(tmp_path, rule, "--servecheck-baseline=old", env=env, report="new")

    assert leaks(old, tmp_path / "old") | leaks(new, tmp_path / "new", env["TMPDIR"]) == set()
    blocking = new.report["verdicts"][0]["blocking"]
    assert {each["model"] for each in blocking if "drifted" in each["text"]} == {"changes"}, new


def test_the_log_of_a_run_that_is_killed_is_masked(tmp_path, env):
    test = """
import os

def test_killed(servecheck_server):
    servecheck_server.load("models/prints")
    os.kill(os.getpid(), 9)
"""
    write_project(tmp_path, {"prints": model(at_load=PRINTS)}, SETTINGS, {"test_own.py": test})

    run = run_servecheck(tmp_path, "-k", "test_own", env=env)

    logs = Path(env["TMPDIR"]).glob("*/logs/*.log")
    [log] = [each for each in logs if "loaded 'prints'" in each.read_text()]
    assert run.exit_code == -9, run
    assert wait_until(lambda: "*** '***' ***" in log.read_text(), 20)
    assert leaks(run, log.parent) == set()


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_explain_quotes_no_secret(tmp_path, env, options):
    error = f"ModuleNotFoundError: No module named 'hub' {SECRETS['HF_TOKEN']} {LITERAL}"
    line = f"E1229 model_lifecycle.cc:638] failed to load 'm' version 1: Internal: {error}\n"
    write_files(tmp_path, {"server.log": line, "pyproject.toml": SETTINGS})

    run = run_command(tmp_path, [*SERVECHECK, "explain", "server.log", *options], env=env)

    assert "'hub' *** ***" in run.output, run
    assert leaks(run) == set()
